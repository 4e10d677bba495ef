// What the engine's cases share.
#include "engine/kit.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

constexpr int PAGE = 4096;

unsigned char *aligned_pattern(size_t size, uint64_t seed) {
    unsigned char *bytes = pattern(size + 2 * PAGE, seed);
    return bytes + (-(uintptr_t)bytes % PAGE);
}

static yard_status ledger_allocate(void *context, size_t size, size_t alignment, void **handle) {
    ledger *record = context;
    if (record->allocations + 1 == record->failing_call || record->allocations == LEDGER_CAPACITY) {
        return yard_fail(YARD_OUT_OF_MEMORY, "the ledger is full");
    }
    size_t index = record->allocations++;
    record->sizes[index] = size;
    record->alignments[index] = alignment;
    record->bytes[index] = aligned_pattern(size + record->misalignment, 0) + record->misalignment;
    for (size_t i = 0; i < size; i++) {
        record->bytes[index][i] = (unsigned char)(16 * index + i);
    }
    *handle = (void *)index;
    return YARD_OK;
}

static void ledger_free(void *context, void *handle) {
    ledger *record = context;
    record->frees++;
    record->times_freed[(size_t)handle]++;
}

static yard_status ledger_region_at(void *context, void *handle, size_t offset, yard_external *out) {
    ledger *record = context;
    record->regions++;
    out->read_only = record->read_only;
    out->pointer = record->bytes[(size_t)handle] + offset;
    return YARD_OK;
}

yard_allocator ledger_allocator(ledger *record) {
    return (yard_allocator){record, YARD_SOURCE_HOST, ledger_allocate, ledger_free, ledger_region_at};
}

static yard_status allocate_file(void *, size_t size, size_t, void **handle) {
    *handle = (void *)(intptr_t)new_descriptor(scratch(size), size);
    return YARD_OK;
}

static void keep_file(void *, void *) {}

static yard_status file_region_at(void *, void *handle, size_t offset, yard_external *out) {
    out->descriptor = (int)(intptr_t)handle;
    out->offset = offset;
    return YARD_OK;
}

yard_allocator protected_allocator() {
    return (yard_allocator){nullptr, YARD_SOURCE_PROTECTED, allocate_file, keep_file, file_region_at};
}

int new_descriptor(const void *bytes, size_t size) {
    int descriptor = closed_at_end(memfd_create("tensor", MFD_CLOEXEC));
    assert_int_equal(write(descriptor, bytes, size), size);
    return descriptor;
}

static void destroy_arena(void *arena) {
    yard_arena_destroy(arena);
}

yard_arena *new_arena(const yard_heap *heaps, size_t count) {
    yard_arena *arena = nullptr;
    ok(yard_arena_create(heaps, count, &arena));
    at_end(destroy_arena, arena);
    return arena;
}

static void destroy_recorder(void *recorder) {
    yard_recorder_destroy(recorder);
}

yard_recorder *new_recorder(yard_arena *arena) {
    yard_recorder *recorder = nullptr;
    ok(yard_recorder_create(arena, &recorder));
    at_end(destroy_recorder, recorder);
    return recorder;
}

yard_backing *new_backing(yard_arena *arena) {
    yard_backing *backing = nullptr;
    ok(yard_arena_add_backings(arena, 1));
    ok(yard_arena_acquire(arena, 0, &backing));
    return backing;
}

void destroy_tensor(void *tensor) {
    yard_tensor_destroy(tensor);
}

static void destroy_registry(void *registry) {
    yard_registry_destroy(registry);
}

yard_registry *new_registry() {
    yard_registry *registry = nullptr;
    find_device("cpu");
    ok(yard_registry_create(&registry));
    at_end(destroy_registry, registry);
    return registry;
}

yard_context *new_context(yard_registry *registry, yard_device *device) {
    yard_context *context = nullptr;
    ok(yard_context_create(registry, device, nullptr, &context));
    return context;
}

yard_context *context_of_factory(yard_registry *registry, yard_factory factory) {
    yard_context *context = nullptr;
    factory.heap.device = factory.heap.device == nullptr ? factory.device : factory.heap.device;
    yard_context_options options = {.ranking = (const char *[]){factory.id, nullptr}};
    ok(yard_registry_add(registry, &factory));
    ok(yard_context_create(registry, factory.device, &options, &context));
    return context;
}

yard_context *protected_context(yard_registry *registry) {
    yard_allocator allocator = protected_allocator();
    yard_context_options options = {"secure", .allocator = &allocator};
    yard_context *context = nullptr;
    ok(yard_context_create(registry, subject.device, &options, &context));
    return context;
}

static void destroy_graph(void *graph) {
    yard_graph_destroy(graph);
}

yard_graph *new_graph() {
    yard_graph *graph = nullptr;
    ok(yard_graph_create(&graph));
    at_end(destroy_graph, graph);
    return graph;
}

yard_id add_input(yard_graph *graph, const char *name, size_t rows) {
    yard_id id = 0;
    ok(yard_graph_add_input(graph, name, YARD_SHAPE(YARD_U8, rows, ROW), &id));
    return id;
}

yard_id add_tensor(yard_graph *graph, const char *name, size_t rows) {
    yard_id id = 0;
    ok(yard_graph_add_tensor(graph, name, YARD_SHAPE(YARD_U8, rows, ROW), &id));
    return id;
}

yard_id add_output(yard_graph *graph, const char *name, size_t rows) {
    yard_id id = 0;
    ok(yard_graph_add_output(graph, name, YARD_SHAPE(YARD_U8, rows, ROW), &id));
    return id;
}

yard_status copy_operand(yard_queue *queue, yard_operand to, yard_operand from) {
    const yard_shape *shape = &to.layout->shape;
    yard_copy_shape copy = {yard_type_size(shape->type), shape->rank, .to_offset = to.layout->offset,
                            .from_offset = from.layout->offset};
    for (size_t axis = 0; axis < shape->rank; axis++) {
        copy.extents[axis] = MIN(shape->extents[axis], from.layout->shape.extents[axis]);
        copy.to_strides[axis] = (ptrdiff_t)to.layout->strides[axis];
        copy.from_strides[axis] = (ptrdiff_t)from.layout->strides[axis];
    }
    return yard_copy_strided(queue, to.span, from.span, &copy, nullptr);
}

yard_status launch_copy(const yard_step *step) {
    yard_operand from = step->inputs[0];
    for (const yard_operand *to = step->outputs; to < step->outputs + step->output_count; to++) {
        if (to->span.region != from.span.region || to->span.offset != from.span.offset) {
            YARD_TRY(copy_operand(step->queue, *to, from));
        }
    }
    return YARD_OK;
}

yard_id add_copy(yard_graph *graph, yard_context *context, yard_id from, yard_id to) {
    yard_node node = {nullptr, context, YARD_IDS(from), YARD_IDS(to), .launch = launch_copy};
    ok(yard_graph_add_node(graph, &node));
    return to;
}

yard_id add_in_place(yard_graph *graph, yard_context *context, yard_id from, yard_id to) {
    yard_node node = {nullptr,      context,     YARD_IDS(from),
                      YARD_IDS(to), launch_copy, .in_place = YARD_IDS(from)};
    ok(yard_graph_add_node(graph, &node));
    return to;
}

yard_edge edge_of(const yard_graph *graph, yard_id id, const char *consumer) {
    size_t count = 0;
    const yard_edge *edges = yard_graph_edges(graph, &count);
    for (size_t i = 0; i < count; i++) {
        if (edges[i].id == id && (consumer == nullptr || strcmp(edges[i].consumer, consumer) == 0)) {
            return edges[i];
        }
    }
    fail_msg("tensor %u has no such edge", id);
    return (yard_edge){.reason = ""};
}

yard_decision decision_of(const yard_graph *graph, yard_id id) {
    yard_decision decision = {.storage_reason = "", .factory_reason = ""};
    ok(yard_graph_explain(graph, id, &decision));
    return decision;
}

uint64_t planned_size(const yard_graph *graph) {
    return yard_group_plan(yard_graph_group(graph))->arena_size;
}

static void destroy_binding(void *binding) {
    yard_binding_destroy(binding);
}

yard_binding *new_binding(yard_graph *graph, yard_id id, yard_external memory) {
    yard_binding *binding = nullptr;
    ok(yard_binding_create(graph, id, &memory, &binding));
    at_end(destroy_binding, binding);
    return binding;
}

static void release_run(void *holder) {
    (void)yard_run_release(*(yard_run **)holder);
}

unsigned char *run_once(yard_graph *graph, yard_id input, const void *bytes, size_t size, yard_id output,
                        size_t rows) {
    unsigned char *result = aligned_pattern(rows * ROW, 99);
    yard_run **run = scratch(sizeof(yard_run *));
    ok(yard_run_acquire(graph, 0, run));
    at_end(release_run, run);
    ok(yard_run_bind(*run, input, bytes, size));
    ok(yard_run_bind(*run, output, result, rows * ROW));
    ok(yard_run_submit(*run));
    ok(yard_run_wait(*run));
    ok(yard_run_release(*run));
    *run = nullptr;
    return result;
}
