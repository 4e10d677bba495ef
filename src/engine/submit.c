// Submitting a schedule's tasks to a run's queues, and waiting for them. Nothing here allocates.
#include <stdio.h>

#include "base/status.h"
#include "engine/layout.h"
#include "engine/run.h"

static yard_span caller_span(const yard_run *run, uint32_t index, uint32_t site_index) {
    const terminal *end = &run->terminals[index];
    if (end->bound->needs_stand_in) { // NOLINT(clang-analyzer-core.NullDereference): uploads never get here.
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
    *event = nullptr;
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
    // Uploads touch only constants, so this run needs no terminals.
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
        yard_event *done = nullptr;
        YARD_TRY(yard_event_record(run->queues[i], 0, &done));
        yard_status status = yard_queue_await(run->queues[0], done);
        yard_event_destroy(done);
        YARD_TRY(status);
    }
    YARD_TRY(yard_backing_release(run->backings[AREA_SCRATCH], run->queues[0]));
    run->backings[AREA_SCRATCH] = nullptr;
    return YARD_OK;
}

static yard_status finish(yard_run *run, yard_status status) {
    status = wait_for_queues(run, status);
    run->is_pending = false;
    if (run->backings[AREA_SCRATCH] != nullptr) {
        yard_backing_release(run->backings[AREA_SCRATCH], nullptr);
        run->backings[AREA_SCRATCH] = nullptr;
    }
    return status;
}

yard_status yard_run_submit(yard_run *run) {
    YARD_TRY(run_check_ready(run));
    YARD_TRY(run_check_bindings(run));
    YARD_TRY(copy_stand_ins(run, false));
    yard_arena *scratch = run->plan->arenas[AREA_SCRATCH];
    if (scratch != nullptr) {
        YARD_TRY(yard_arena_acquire(scratch, YARD_FOREVER, &run->backings[AREA_SCRATCH]));
    }
    run->is_pending = true;
    yard_status status = submit_tasks(run);
    if (status == YARD_OK && scratch != nullptr) {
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
