// Runs: their queues and bindings, and submitting a schedule's tasks. Nothing here allocates after a run's
// first use.
#include <stdio.h>

#include "base/status.h"
#include "engine/binding.h"
#include "engine/layout.h"

/// What a run has for one input or output.
typedef struct terminal {
    const yard_binding *bound; ///< `own`, the caller's, or NULL.
    yard_binding own;
    block stand_in; ///< Made when first needed, and kept.
} terminal;

struct yard_run {
    schedule *plan;
    list link;
    yard_backing *backings[GROUP_AREAS];
    yard_queue *queues[YARD_GRAPH_MAX_CONTEXTS];
    yard_event **events;
    yard_operand *operands;
    terminal *terminals;
    bool is_pending;
};

static void run_destroy(yard_run *run) {
    const schedule *plan = run->plan;
    for (uint32_t i = 0; i < plan->graph->context_count; i++) {
        if (schedule_context(plan, i)->owns_queue) {
            yard_queue_destroy(run->queues[i]);
        }
    }
    for (size_t i = 0; run->terminals != NULL && i < plan->boundaries.count; i++) {
        block_destroy(&plan->boundaries.items[i].fallback.heap, &run->terminals[i].stand_in);
    }
    free(run->events);
    free(run->operands);
    free(run->terminals);
    free(run);
}

static yard_status equip(yard_run *run) {
    const schedule *plan = run->plan;
    run->backings[AREA_CONSTANT] = plan->constants;
    run->events = calloc(plan->event_count + 1, sizeof(yard_event *));
    run->operands = calloc(plan->most_touches + 1, sizeof *run->operands);
    run->terminals = calloc(plan->boundaries.count + 1, sizeof *run->terminals);
    if (run->events == NULL || run->operands == NULL || run->terminals == NULL) {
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
    return YARD_OK;
}

static yard_status run_create(schedule *plan, yard_run **out) {
    yard_run *run = calloc(1, sizeof *run);
    if (run == NULL) {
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
        yard_run *run = NULL;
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
    list *latest = list_is_empty(&plan->idle_runs) ? NULL : plan->idle_runs.previous;
    if (latest != NULL) {
        list_remove(latest);
        *out = CONTAINER_OF(latest, yard_run, link);
    }
    lock_release(&plan->guard);
    return latest != NULL ? YARD_OK : run_create(plan, out);
}

yard_status yard_run_acquire(yard_graph *graph, double timeout, yard_run **out) {
    YARD_TRY(graph_check_compiled(graph));
    REQUIRE(out);
    yard_backing *backing = NULL;
    YARD_TRY(yard_arena_acquire(graph->schedule->arenas[AREA_PLANNED], timeout, &backing));
    yard_status status = take_run(graph->schedule, out);
    if (status != YARD_OK) {
        yard_backing_release(backing, NULL);
        return status;
    }
    (*out)->backings[AREA_PLANNED] = backing;
    return YARD_OK;
}

static yard_status check_ready(const yard_run *run) {
    REQUIRE(run);
    return run->is_pending ? yard_fail(YARD_INVALID_ARGUMENT, "the run is pending: call yard_run_wait()")
                           : YARD_OK;
}

static void unbind(terminal *end) {
    if (end->bound == &end->own) {
        binding_close(&end->own);
    }
    end->bound = NULL;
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
    YARD_TRY(check_ready(run));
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
    YARD_TRY(check_ready(run));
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

static yard_span caller_span(const yard_run *run, uint32_t index, uint32_t site_index) {
    const terminal *end = &run->terminals[index];
    if (end->bound->needs_stand_in) {
        return end->stand_in.spans[run->plan->boundaries.items[index].sites[site_index].fallback_port];
    }
    return end->bound->spans[site_index];
}

static yard_operand operand_of(const yard_run *run, const touch *use) {
    const schedule *plan = run->plan;
    const place *self = &plan->places.items[use->place];
    yard_span whole;
    if (self->area == AREA_CALLER) {
        whole = caller_span(run, self->buffer, use->port);
    } else if (self->area == AREA_CONSTANT_DATA) {
        const symbol *root = &plan->graph->symbols.items[plan->graph->symbols.items[self->id].root];
        whole = yard_span_at(root->data, shape_bytes(&root->shape));
    } else {
        whole = backing_span_through(run->backings[self->area], plan->groups[self->area], self->buffer,
                                     use->port);
    }
    return (yard_operand){yard_span_slice(whole, self->span_offset, self->layout.size), &self->layout};
}

static yard_status submit_copy(const yard_run *run, const task *copy) {
    const touch *touches = &run->plan->touches.items[copy->first_touch];
    yard_operand from = operand_of(run, &touches[0]), to = operand_of(run, &touches[1]);
    return layout_copy(run->queues[copy->context], to.span, to.layout, from.span, from.layout);
}

static yard_status submit_node(const yard_run *run, const task *work) {
    const node *operation = &run->plan->graph->nodes.items[work->node];
    for (uint32_t i = 0; i < work->reads + work->writes; i++) {
        run->operands[i] = operand_of(run, &run->plan->touches.items[work->first_touch + i]);
    }
    yard_step step = {run->queues[work->context], run->operands,           run->operands + work->reads,
                      operation->input_count,     operation->output_count, .data = operation->data};
    if (operation->scratch_size > 0) {
        step.scratch = step.outputs[step.output_count].span;
    }
    yard_status status = operation->launch(&step);
    return status == YARD_OK ? YARD_OK
                             : yard_fail(status, "node \"%s\": %s", operation->name, yard_error_message());
}

static void drop_event(yard_event **event) {
    yard_event_destroy(*event);
    *event = NULL;
}

static yard_status submit_task(yard_run *run, const task *work) {
    const schedule *plan = run->plan;
    yard_queue *queue = run->queues[work->context];
    for (uint32_t i = 0; i < work->wait_count; i++) {
        const wait_for *wait = &plan->waits.items[work->first_wait + i];
        yard_event **event = &run->events[plan->tasks.items[wait->task].event];
        YARD_TRY(yard_queue_await(queue, *event));
        if (wait->is_last) {
            drop_event(event);
        }
    }
    YARD_TRY(work->node == NONE ? submit_copy(run, work) : submit_node(run, work));
    return work->event == NONE ? YARD_OK : yard_event_record(queue, 0, &run->events[work->event]);
}

static yard_status submit_tasks(yard_run *run) {
    const schedule *plan = run->plan;
    yard_status status = YARD_OK;
    for (size_t i = 0; i < plan->tasks.count && status == YARD_OK; i++) {
        status = submit_task(run, &plan->tasks.items[i]);
    }
    for (size_t i = 0; i < plan->event_count && status != YARD_OK; i++) {
        drop_event(&run->events[i]);
    }
    return status;
}

/// Waits for every queue, and keeps the first failure with its message.
static yard_status wait_for_queues(const yard_run *run, yard_status status) {
    for (size_t i = 0; i < run->plan->graph->context_count; i++) {
        if (status == YARD_OK) {
            status = yard_queue_wait(run->queues[i]);
            continue;
        }
        char message[MESSAGE_CAPACITY];
        snprintf(message, sizeof message, "%s", yard_error_message());
        yard_queue_wait(run->queues[i]);
        yard_fail(status, "%s", message);
    }
    return status;
}

yard_status upload_constants(schedule *plan) {
    yard_run uploader = {.plan = plan, .backings[AREA_CONSTANT] = plan->constants};
    for (uint32_t i = 0; i < plan->graph->context_count; i++) {
        uploader.queues[i] = schedule_context(plan, i)->queue;
    }
    yard_status status = YARD_OK;
    for (size_t i = 0; i < plan->uploads.count && status == YARD_OK; i++) {
        status = submit_copy(&uploader, &plan->uploads.items[i]);
    }
    return plan->uploads.count == 0 ? YARD_OK : wait_for_queues(&uploader, status);
}

static yard_status check_bindings(const yard_run *run) {
    const schedule *plan = run->plan;
    const boundary *edges = plan->boundaries.items;
    const symbol *symbols = plan->graph->symbols.items;
    for (size_t i = 0; i < plan->boundaries.count; i++) {
        if (run->terminals[i].bound == NULL) {
            return yard_fail(YARD_INVALID_ARGUMENT, "tensor \"%s\" is not bound", symbols[edges[i].id].name);
        }
    }
    for (size_t output = 0; output < plan->boundaries.count; output++) {
        for (size_t i = 0; edges[output].is_output && i < plan->boundaries.count; i++) {
            if (i != output && bindings_overlap(run->terminals[output].bound, run->terminals[i].bound)) {
                return yard_fail(YARD_INVALID_ARGUMENT, "the memory of output \"%s\" overlaps that of \"%s\"",
                                 symbols[edges[output].id].name, symbols[edges[i].id].name);
            }
        }
    }
    return YARD_OK;
}

/// Fills the inputs' stand-ins, or empties the outputs'.
static yard_status copy_stand_ins(const yard_run *run, bool outputs) {
    for (uint32_t i = 0; i < run->plan->boundaries.count; i++) {
        const boundary *edge = &run->plan->boundaries.items[i];
        const yard_binding *binding = run->terminals[i].bound;
        if (edge->is_output == outputs && binding->needs_stand_in) {
            yard_span ours = yard_span_slice(run->terminals[i].stand_in.spans[0], 0, edge->size);
            yard_span theirs = yard_span_slice(binding->spans[0], 0, edge->size);
            YARD_TRY(
                yard_copy_now(edge->fallback.heap.device, outputs ? theirs : ours, outputs ? ours : theirs));
        }
    }
    return YARD_OK;
}

/// The scratch goes back when the queues are done with it, without waiting for the caller to notice.
static yard_status release_scratch(yard_run *run) {
    for (size_t i = 1; i < run->plan->graph->context_count; i++) {
        yard_event *done = NULL;
        YARD_TRY(yard_event_record(run->queues[i], 0, &done));
        yard_status status = yard_queue_await(run->queues[0], done);
        yard_event_destroy(done);
        YARD_TRY(status);
    }
    YARD_TRY(yard_backing_release(run->backings[AREA_SCRATCH], run->queues[0]));
    run->backings[AREA_SCRATCH] = NULL;
    return YARD_OK;
}

static yard_status finish(yard_run *run, yard_status status) {
    status = wait_for_queues(run, status);
    run->is_pending = false;
    if (run->backings[AREA_SCRATCH] != NULL) {
        yard_backing_release(run->backings[AREA_SCRATCH], NULL);
        run->backings[AREA_SCRATCH] = NULL;
    }
    return status;
}

yard_status yard_run_submit(yard_run *run) {
    YARD_TRY(check_ready(run));
    YARD_TRY(check_bindings(run));
    YARD_TRY(copy_stand_ins(run, false));
    yard_arena *scratch = run->plan->arenas[AREA_SCRATCH];
    if (scratch != NULL) {
        YARD_TRY(yard_arena_acquire(scratch, YARD_FOREVER, &run->backings[AREA_SCRATCH]));
    }
    run->is_pending = true;
    yard_status status = submit_tasks(run);
    if (status == YARD_OK && scratch != NULL) {
        status = release_scratch(run);
    }
    // After a failure nothing is left running, so the caller's memory is its own again.
    return status == YARD_OK ? YARD_OK : finish(run, status);
}

yard_status yard_run_wait(yard_run *run) {
    REQUIRE(run);
    if (!run->is_pending) {
        return YARD_OK;
    }
    YARD_TRY(finish(run, YARD_OK));
    return copy_stand_ins(run, true);
}

yard_status yard_run_release(yard_run *run) {
    if (run == NULL) {
        return YARD_OK;
    }
    yard_backing *backing = run->backings[AREA_PLANNED];
    if (backing == NULL) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the run was released already");
    }
    yard_status status = yard_run_wait(run);
    for (size_t i = 0; i < run->plan->boundaries.count; i++) {
        unbind(&run->terminals[i]);
    }
    // The run goes back first, so that whoever gets the backing need not make one.
    run->backings[AREA_PLANNED] = NULL;
    make_idle(run);
    yard_backing_release(backing, NULL);
    return status;
}

const char *yard_run_copy_reason(const yard_run *run, yard_id id) {
    uint32_t index = NONE;
    if (run == NULL || binding_find_boundary(run->plan, id, &index) != YARD_OK) {
        return NULL;
    }
    const yard_binding *binding = run->terminals[index].bound;
    return binding == NULL || binding->copy_reason[0] == '\0' ? NULL : binding->copy_reason;
}

uint64_t yard_run_bytes_copied(const yard_run *run) {
    if (run == NULL) {
        return 0;
    }
    uint64_t bytes = run->plan->bytes_copied;
    for (size_t i = 0; i < run->plan->boundaries.count; i++) {
        const yard_binding *binding = run->terminals[i].bound;
        bytes += binding != NULL && binding->needs_stand_in ? run->plan->boundaries.items[i].size : 0;
    }
    return bytes;
}
