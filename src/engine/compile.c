// Compiling: the passes in order, planning the anchors, and explaining the result.
#include "base/checked.h"
#include "base/status.h"
#include "engine/schedule.h"

typedef VECTOR(lifetime) lifetimes;

void schedule_destroy(schedule *plan) {
    if (plan == nullptr) {
        return;
    }
    runs_destroy(plan);
    for (size_t i = 0; i < GROUP_AREAS; i++) {
        yard_group_withdraw(plan->groups[i]);
    }
    if (plan->options.arena == nullptr) {
        yard_arena_destroy(plan->arenas[AREA_PLANNED]);
    }
    yard_arena_destroy(plan->arenas[AREA_CONSTANT]);
    free(plan->facts);
    VECTOR_FREE(&plan->places);
    VECTOR_FREE(&plan->touches);
    VECTOR_FREE(&plan->tasks);
    VECTOR_FREE(&plan->uploads);
    VECTOR_FREE(&plan->waits);
    VECTOR_FREE(&plan->boundaries);
    VECTOR_FREE(&plan->edges);
    lock_destroy(&plan->guard);
    free(plan);
}

/// Finds how a touch's device gets at the memory, and makes that memory live at `time`.
static yard_status note_touch(schedule *plan, touch *use, int64_t time, lifetimes *buffers) {
    places_prefetch_after(plan, use->place);
    place *lender = &plan->places.items[place_anchor_of(plan, use->place)->lender];
    if (lender->area == AREA_CALLER) {
        use->port = boundary_site_of(&plan->boundaries.items[lender->buffer], use->device);
    }
    if ((int)lender->area >= GROUP_AREAS) {
        return YARD_OK;
    }
    heap_route route;
    YARD_TRY(
        arena_route(plan->arenas[lender->area], &lender->factory->heap, use->device, use->sources, &route));
    use->port = (uint32_t)route.port;
    buffers += lender->area;
    if (lender->buffer >= buffers->count) { // It has none yet.
        lender->buffer = (uint32_t)buffers->count;
        const char *name = lender->id == 0 ? "scratch" : plan->graph->symbols.items[lender->id].name;
        YARD_TRY(VECTOR_PUSH(
            buffers, (lifetime){time, 0, lender->layout.size, lender->layout.alignment, route.heap, name}));
    }
    lifetime *life = &buffers->items[lender->buffer];
    life->upper = time + 1;
    life->alignment = MAX(life->alignment, plan->places.items[use->place].alignment);
    return YARD_OK;
}

static yard_status note_task(schedule *plan, const task *work, int64_t time, lifetimes *buffers) {
    for (uint32_t i = 0; i < work->reads + work->writes; i++) {
        YARD_TRY(note_touch(plan, &plan->touches.items[work->first_touch + i], time, buffers));
    }
    return YARD_OK;
}

static yard_status plan_areas(schedule *plan, lifetimes *buffers) {
    // Uploads all happen at time 0, so no two constants share a byte.
    for (size_t i = 0; i < plan->uploads.count; i++) {
        YARD_TRY(note_task(plan, &plan->uploads.items[i], 0, buffers));
    }
    for (size_t i = 0; i < plan->tasks.count; i++) {
        YARD_TRY(note_task(plan, &plan->tasks.items[i], (int64_t)i, buffers));
    }
    yard_planning plannings[GROUP_AREAS] = {
        [AREA_PLANNED] = plan->options.planning,
        [AREA_SCRATCH] = {plan->options.planning.planners, plan->options.planning.planner_count},
        [AREA_CONSTANT] = {&(yard_planner){.options.strategy = YARD_STRATEGY_NO_REUSE}, 1},
    };
    for (size_t i = 0; i < GROUP_AREAS; i++) {
        if (plan->arenas[i] != nullptr) {
            YARD_TRY(arena_plan(plan->arenas[i], buffers[i].items, buffers[i].count, &plannings[i],
                                &plan->groups[i]));
        }
    }
    return YARD_OK;
}

static yard_status plan_memory(schedule *plan) {
    plan->arenas[AREA_PLANNED] = plan->options.arena;
    plan->arenas[AREA_SCRATCH] = plan->options.scratch_arena;
    if (plan->options.arena == nullptr) {
        YARD_TRY(yard_arena_create(nullptr, 0, &plan->arenas[AREA_PLANNED]));
    }
    YARD_TRY(yard_arena_create(nullptr, 0, &plan->arenas[AREA_CONSTANT]));
    lifetimes buffers[GROUP_AREAS] = {};
    yard_status status = plan_areas(plan, buffers);
    for (size_t i = 0; i < GROUP_AREAS; i++) {
        VECTOR_FREE(&buffers[i]);
    }
    return status;
}

static yard_status allocate(schedule *plan) {
    YARD_TRY(yard_arena_add_backings(plan->arenas[AREA_CONSTANT], 1));
    YARD_TRY(yard_arena_acquire(plan->arenas[AREA_CONSTANT], 0, &plan->constants));
    YARD_TRY(upload_constants(plan));
    size_t runs = MAX(plan->options.runs, 1);
    if (plan->options.arena == nullptr) {
        YARD_TRY(yard_arena_add_backings(plan->arenas[AREA_PLANNED], runs));
    }
    return runs_prepare(plan, runs);
}

static yard_status run_passes(schedule *plan) {
    plan->facts = calloc(plan->graph->symbols.count, sizeof *plan->facts);
    if (plan->facts == nullptr) {
        return out_of_host_memory();
    }
    YARD_TRY(choose_factories(plan));
    YARD_TRY(boundaries_create(plan));
    YARD_TRY(lower_nodes(plan));
    YARD_TRY(boundaries_finish(plan));
    YARD_TRY(plan_memory(plan));
    places_settle(plan);
    YARD_TRY(order_tasks(plan));
    return allocate(plan);
}

static yard_status check_sources(unsigned sources) {
    if ((sources & ~ANY_SOURCE) || ((sources & YARD_SOURCE_PROTECTED) && sources != YARD_SOURCE_PROTECTED)) {
        return yard_fail(YARD_INVALID_ARGUMENT,
                         "%#x is no mask of sources, or mixes protected memory with other", sources);
    }
    return YARD_OK;
}

static yard_status check_options(const yard_graph_options *options) {
    if (options->arena != nullptr && (options->runs != 0 || options->arena == options->scratch_arena)) {
        return yard_fail(YARD_INVALID_ARGUMENT, "`arena` excludes `runs`, and cannot be `scratch_arena` too");
    }
    YARD_TRY(check_sources(options->input_sources));
    return check_sources(options->output_sources);
}

static yard_factory caller_factory(unsigned sources) {
    return (yard_factory){.id = "caller",
                          .export_sources = sources,
                          .maps = sources != YARD_SOURCE_PROTECTED,
                          .has_views = true};
}

yard_status yard_graph_compile(yard_graph *graph, const yard_graph_options *options) {
    static const yard_graph_options defaults = {};
    REQUIRE(graph);
    options = options == nullptr ? &defaults : options;
    if (graph->schedule != nullptr) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the graph is compiled already");
    }
    REQUIRE_UNRESERVED(options);
    YARD_TRY(check_options(options));
    YARD_TRY(graph_check_order(graph));
    schedule *plan = malloc(sizeof *plan);
    if (plan == nullptr) {
        return out_of_host_memory();
    }
    *plan = (schedule){.graph = graph,
                       .options = *options,
                       .caller_inputs = caller_factory(options->input_sources),
                       .caller_outputs = caller_factory(options->output_sources),
                       .caller_constants = caller_factory(0)};
    lock_init(&plan->guard);
    list_init(&plan->idle_runs);
    yard_status status = run_passes(plan);
    if (status != YARD_OK) {
        schedule_destroy(plan);
        return status;
    }
    graph->schedule = plan;
    return YARD_OK;
}

yard_status graph_check_compiled(const yard_graph *graph) {
    REQUIRE(graph);
    if (graph->schedule == nullptr) {
        yard_fail(YARD_INVALID_ARGUMENT, "the graph is not compiled");
        return YARD_INVALID_ARGUMENT;
    }
    return YARD_OK;
}

const yard_edge *yard_graph_edges(const yard_graph *graph, size_t *count) {
    const schedule *plan = graph == nullptr ? nullptr : graph->schedule;
    if (count != nullptr) {
        *count = plan == nullptr ? 0 : plan->edges.count;
    }
    return plan == nullptr ? nullptr : plan->edges.items;
}

const char *yard_route_name(yard_route route) {
    static const char *const names[] = {
        [YARD_ROUTE_DIRECT] = "direct", [YARD_ROUTE_SHARED] = "shared", [YARD_ROUTE_COPY] = "copy"};
    return (size_t)route < COUNT_OF(names) ? names[route] : "unknown route";
}

yard_status yard_graph_explain(const yard_graph *graph, yard_id id, yard_decision *out) {
    YARD_TRY(graph_check_compiled(graph));
    YARD_TRY(graph_check_id(graph, id));
    REQUIRE(out);
    const facts *known = &graph->schedule->facts[id];
    *out = (yard_decision){graph->symbols.items[id].name, known->factory->id, known->factory_reason,
                           known->storage, known->storage_reason};
    return YARD_OK;
}

yard_arena *yard_graph_arena(const yard_graph *graph) {
    return graph == nullptr || graph->schedule == nullptr ? nullptr : graph->schedule->arenas[AREA_PLANNED];
}

const yard_group *yard_graph_group(const yard_graph *graph) {
    return graph == nullptr || graph->schedule == nullptr ? nullptr : graph->schedule->groups[AREA_PLANNED];
}
