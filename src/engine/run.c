// Runs: their queues, and the memory that is bound to them.
#include "engine/run.h"

#include "base/status.h"
#include "engine/layout.h"
#include "engine/warm.h"
#include "plan/sort.h"

static void run_destroy(yard_run *run) {
    const schedule *plan = run->plan;
    for (uint32_t i = 0; i < plan->graph->context_count; i++) {
        if (schedule_context(plan, i)->owns_queue) {
            yard_queue_destroy(run->queues[i]);
        }
    }
    for (size_t i = 0; run->terminals != nullptr && i < plan->boundaries.count; i++) {
        block_destroy(&plan->boundaries.items[i].fallback.heap, &run->terminals[i].stand_in);
    }
    free(run->events);
    free(run->operands);
    free(run->terminals);
    free(run->by_address);
    free(run);
}

static yard_status warm_up(const yard_run *run) {
    const schedule *plan = run->plan;
    uint64_t copied[YARD_GRAPH_MAX_CONTEXTS] = {};
    for (size_t i = 0; i < plan->tasks.count; i++) {
        const task *work = &plan->tasks.items[i];
        const touch *ends = plan->touches.items + work->first_touch;
        if (work->node == NONE && ends[0].device != ends[1].device) {
            copied[work->context] += shape_bytes(&plan->places.items[ends[0].place].layout.shape);
        }
    }
    return queues_warm_up(run->queues, copied, plan->graph->context_count);
}

static yard_status equip(yard_run *run) {
    const schedule *plan = run->plan;
    run->backings[AREA_CONSTANT] = plan->constants;
    run->events = calloc(plan->event_count + 1, sizeof(yard_event *));
    run->operands = calloc(plan->most_touches + 1, sizeof *run->operands);
    run->terminals = calloc(plan->boundaries.count + 1, sizeof *run->terminals);
    run->by_address = calloc(2 * plan->boundaries.count + 1, sizeof *run->by_address);
    if (run->events == nullptr || run->operands == nullptr || run->terminals == nullptr ||
        run->by_address == nullptr) {
        return out_of_host_memory();
    }
    for (uint32_t i = 0; i < plan->graph->context_count; i++) {
        const yard_context *context = schedule_context(plan, i);
        if (context->owns_queue) {
            YARD_TRY(yard_queue_create(context->device, &run->queues[i]));
        } else {
            run->queues[i] = context->queue;
        }
    }
    return plan->graph->context_count > 1 ? warm_up(run) : YARD_OK;
}

static yard_status run_create(schedule *plan, yard_run **out) {
    yard_run *run = calloc(1, sizeof *run);
    if (run == nullptr) {
        return out_of_host_memory();
    }
    run->plan = plan;
    yard_status status = equip(run);
    if (status != YARD_OK) {
        run_destroy(run);
        return status;
    }
    *out = run;
    return YARD_OK;
}

static void make_idle(yard_run *run) {
    schedule *plan = run->plan;
    lock_acquire(&plan->guard);
    list_append(&plan->idle_runs, &run->link);
    lock_release(&plan->guard);
}

yard_status runs_prepare(schedule *plan, size_t count) {
    for (size_t i = 0; i < count; i++) {
        yard_run *run = nullptr;
        YARD_TRY(run_create(plan, &run));
        make_idle(run);
    }
    return YARD_OK;
}

void runs_destroy(schedule *plan) {
    LIST_EACH(link, &plan->idle_runs) {
        run_destroy(CONTAINER_OF(link, yard_run, link));
    }
}

static yard_status take_run(schedule *plan, yard_run **out) {
    lock_acquire(&plan->guard);
    list *latest = list_is_empty(&plan->idle_runs) ? nullptr : plan->idle_runs.previous;
    if (latest != nullptr) {
        list_remove(latest);
        *out = CONTAINER_OF(latest, yard_run, link);
    }
    lock_release(&plan->guard);
    return latest != nullptr ? YARD_OK : run_create(plan, out);
}

yard_status yard_run_acquire(yard_graph *graph, double timeout, yard_run **out) {
    YARD_TRY(graph_check_compiled(graph));
    REQUIRE(out);
    yard_backing *backing = nullptr;
    YARD_TRY(yard_arena_acquire(graph->schedule->arenas[AREA_PLANNED], timeout, &backing));
    yard_status status = take_run(graph->schedule, out);
    if (status != YARD_OK) {
        yard_backing_release(backing, nullptr);
        return status;
    }
    (*out)->backings[AREA_PLANNED] = backing;
    return YARD_OK;
}

yard_status run_check_ready(const yard_run *run) {
    REQUIRE(run);
    return run->is_pending ? yard_fail(YARD_INVALID_ARGUMENT, "the run is pending: call yard_run_wait()")
                           : YARD_OK;
}

static void unbind(terminal *end) {
    if (end->bound == &end->own) {
        binding_close(&end->own);
    }
    end->bound = nullptr;
}

static yard_status prepare_stand_in(yard_run *run, const yard_binding *binding) {
    const boundary *edge = &run->plan->boundaries.items[binding->boundary];
    block *stand_in = &run->terminals[binding->boundary].stand_in;
    if (!binding->needs_stand_in || stand_in->span_count > 0) {
        return YARD_OK;
    }
    return block_create(&edge->fallback, edge->size, edge->alignment, stand_in);
}

yard_status yard_run_attach(yard_run *run, const yard_binding *binding) {
    YARD_TRY(run_check_ready(run));
    REQUIRE(binding);
    if (binding->plan != run->plan) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the binding is another graph's");
    }
    YARD_TRY(prepare_stand_in(run, binding));
    unbind(&run->terminals[binding->boundary]);
    run->terminals[binding->boundary].bound = binding;
    return YARD_OK;
}

yard_status yard_run_bind(yard_run *run, yard_id id, const void *data, size_t size) {
    YARD_TRY(run_check_ready(run));
    uint32_t index = NONE;
    yard_binding fresh;
    YARD_TRY(binding_find_boundary(run->plan, id, &index));
    YARD_TRY(binding_open(run->plan, index, &(yard_external){YARD_SOURCE_HOST, (void *)data, .size = size},
                          &fresh));
    yard_status status = yard_run_attach(run, &fresh);
    if (status != YARD_OK) {
        binding_close(&fresh);
        return status;
    }
    terminal *end = &run->terminals[index];
    end->own = fresh;
    end->bound = &end->own;
    return YARD_OK;
}

yard_status yard_run_release(yard_run *run) {
    if (run == nullptr) {
        return YARD_OK;
    }
    yard_backing *backing = run->backings[AREA_PLANNED];
    if (backing == nullptr) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the run was released already");
    }
    yard_status status = yard_run_wait(run);
    for (size_t i = 0; i < run->plan->boundaries.count; i++) {
        unbind(&run->terminals[i]);
    }
    // The run goes back first, so that whoever gets the backing need not make one.
    run->backings[AREA_PLANNED] = nullptr;
    make_idle(run);
    yard_backing_release(backing, nullptr);
    return status;
}

const char *yard_run_copy_reason(const yard_run *run, yard_id id) {
    uint32_t index = NONE;
    if (run == nullptr || binding_find_boundary(run->plan, id, &index) != YARD_OK) {
        return nullptr;
    }
    const yard_binding *binding = run->terminals[index].bound;
    return binding == nullptr || binding->copy_reason[0] == '\0' ? nullptr : binding->copy_reason;
}

uint64_t yard_run_bytes_copied(const yard_run *run) {
    if (run == nullptr) {
        return 0;
    }
    uint64_t bytes = run->plan->bytes_copied;
    for (size_t i = 0; i < run->plan->boundaries.count; i++) {
        const yard_binding *binding = run->terminals[i].bound;
        bytes += binding != nullptr && binding->needs_stand_in ? run->plan->boundaries.items[i].size : 0;
    }
    return bytes;
}
