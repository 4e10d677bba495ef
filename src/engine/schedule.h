// A compiled graph, and the passes that make it.
//
// Each tensor has a home, the place where it is written, and may have copies. Places nest: a view, an
// in-place result and a part of a concatenation lie in another place, and the outermost is their anchor. Only
// anchors take memory. Tasks, which are nodes and copies, touch places.
#pragma once

#include "engine/arena.h"
#include "engine/factory.h"
#include "engine/graph.h"

/// Where an anchor's memory comes from. The first three are groups in arenas.
typedef enum area {
    AREA_PLANNED,
    AREA_SCRATCH, ///< Only with a scratch arena.
    AREA_CONSTANT,
    AREA_CALLER,        ///< An input or an output.
    AREA_CONSTANT_DATA, ///< The caller's copy of a constant, which only uploads read.
} area;

constexpr int GROUP_AREAS = AREA_CONSTANT + 1;

/// What the nodes that use some memory demand of it.
typedef struct demands {
    size_t alignment;
    bool rigid;          ///< One of them needs it dense and aligned.
    bool several;        ///< They are on more than one device.
    yard_device *device; ///< Otherwise that device, or null if there are none.
} demands;

/// What the later passes read lies together, after the layout's sizes: a large graph's places fit no cache.
typedef struct place {
    /// An anchor's own. Once places are settled, every place's within its span.
    yard_layout layout;
    size_t span_offset; ///< Likewise, from the start of the buffer.
    size_t alignment;
    const yard_factory *factory;
    yard_id id; ///< 0 for scratch, and for the target of a copy into a concatenation.
    uint32_t parent;

    // Of an anchor. Settling gives `area` and `buffer` to every place.
    area area;
    uint32_t buffer;     ///< In the area's group, or the boundary. NONE until it has one.
    uint32_t lender;     ///< The anchor whose memory it took over with another shape, or itself.
    uint32_t first_live; ///< The places in it, except some that are known to be dead.
    uint32_t last_live;
    bool pinned; ///< It cannot move into a concatenation.
    demands demands;

    uint32_t last_use;  ///< The last node that may read it.
    uint32_t next_copy; ///< From a home through the tensor's copies.
    uint32_t next_live;
    uint32_t context;             ///< Which wrote it, or NONE.
    size_t origin[YARD_MAX_RANK]; ///< In the parent.
} place;

/// What compiling finds out about a tensor.
typedef struct facts {
    uint32_t last_use; ///< A node, or the number of nodes for an output.
    uint32_t home, boundary;
    demands demands;
    const yard_factory *factory;
    const char *factory_reason;
    yard_storage storage;
    const char *storage_reason;
} facts;

/// One task's use of a place.
typedef struct touch {
    uint32_t place;
    uint32_t port;    ///< Of the heap, or the site of a boundary.
    unsigned sources; ///< By which `device` may import it.
    yard_device *device;
} touch;

typedef struct task {
    uint32_t node; ///< NONE for a copy.
    uint32_t context;
    uint32_t first_touch; ///< The reads, then the writes, of which scratch is the last.
    uint32_t reads, writes;
    uint32_t first_wait, wait_count;
    uint32_t event; ///< The number of the event that follows it, or NONE.
} task;

/// A task on another queue that must be complete first.
typedef struct wait_for {
    uint32_t task;
    bool is_last; ///< Nothing later needs that task's event.
} wait_for;

/// A device that imports an input or an output.
typedef struct site {
    const yard_context *context;
    const yard_factory *importer;
    size_t fallback_port;
} site;

/// An input or an output.
typedef struct boundary {
    yard_id id;
    bool is_output;
    size_t size, alignment;
    const yard_factory *caller;
    site sites[MAX_PORTS];
    size_t site_count;
    const char *copy_reason; ///< Why it has no sites. Null also if nothing reads it.
    supply fallback;         ///< What stands in for memory that cannot be imported. No ports if nothing may.
} boundary;

typedef struct schedule {
    const yard_graph *graph;
    yard_graph_options options; ///< Its pointers are valid only while compiling.
    /// The caller's memory, as though a factory had made it.
    yard_factory caller_inputs, caller_outputs, caller_constants;

    facts *facts; ///< By id.
    VECTOR(place) places;
    VECTOR(touch) touches;
    VECTOR(task) tasks, uploads;
    VECTOR(wait_for) waits;
    VECTOR(boundary) boundaries;
    VECTOR(yard_edge) edges;
    uint64_t bytes_copied;
    size_t event_count, most_touches;

    yard_arena *arenas[GROUP_AREAS];
    yard_group *groups[GROUP_AREAS];
    yard_backing *constants;

    lock guard;
    list idle_runs;
} schedule;

static inline const yard_context *schedule_context(const schedule *plan, uint32_t index) {
    return plan->graph->contexts[index];
}

/// For a pass that goes through the places roughly in order. The processor does not foresee that by itself.
static inline void places_prefetch_after(const schedule *plan, uint32_t index) {
    constexpr uint32_t DISTANCE = 16;
    if (index + DISTANCE < plan->places.count) {
        const place *later = &plan->places.items[index + DISTANCE];
        __builtin_prefetch(&later->layout.offset);
        __builtin_prefetch(&later->lender);
    }
}

static inline bool factory_is_caller(const yard_factory *factory) {
    return factory->device == nullptr;
}

/// Null is ignored.
void schedule_destroy(schedule *plan);

// passage.c

/// A node that wants a tensor.
typedef struct reader {
    const yard_context *context;
    bool strided;
    size_t alignment;
} reader;

/// A tensor that is on offer.
typedef struct offer {
    const yard_factory *factory;
    yard_layout layout; ///< Within its anchor.
    bool is_whole;      ///< It is all of that anchor.
} offer;

typedef struct passage {
    const yard_factory *factory; ///< The reader's. Null if none can serve.
    yard_route route;
    const char *reason;
} passage;

/// The first that applies of direct, shared and copy.
passage passage_find(const schedule *plan, const offer *given, const reader *wanted);
passage passage_by_copy(const yard_factory *from, const yard_context *context, const char *reason);

/// The sources by which `to` can import what `from` exports.
unsigned factories_meet(const yard_factory *from, const yard_factory *to);
bool factories_can_copy(const yard_factory *from, const yard_factory *to);

/// Why a `part` tensor cannot lie within the `whole` that `context` concatenates, or null if it can.
const char *factories_join_obstacle(const schedule *plan, const yard_factory *part, const yard_factory *whole,
                                    const yard_context *context);

/// The best factory that allocates what the context's operators may write, or null.
const yard_factory *context_allocator(const yard_context *context);

// choose.c

void demands_merge(demands *all, const demands *more);

/// Fills in every tensor's facts, up to its factory.
yard_status choose_factories(schedule *plan);

// place.c

/// Adds an anchor that is laid out as `factory` likes.
yard_status place_anchor(schedule *plan, yard_id id, const yard_shape *shape, const yard_factory *factory,
                         area where, uint32_t *out);

/// Adds a place at `origin` in another.
yard_status place_window(schedule *plan, yard_id id, const yard_shape *shape, uint32_t parent,
                         const size_t *origin, uint32_t *out);

place *place_anchor_of(schedule *plan, uint32_t index);

/// A place as it lies at present. In the caller's memory its factory is the caller's.
offer place_offer(schedule *plan, uint32_t index);

/// Puts a node's output where its input was. If that cannot be, `*out` is NONE and `*obstacle` says why.
yard_status place_overwrite(schedule *plan, uint32_t node_index, uint32_t input, yard_id output,
                            uint32_t *out, const char **obstacle);

/// Moves a place, with all that lies in it, to `origin` in the anchor `whole`. Returns why not, or null.
const char *place_join(schedule *plan, uint32_t part, uint32_t whole, const size_t *origin);

/// Gives every place its final layout, span and buffer.
void places_settle(schedule *plan);

// boundary.c

yard_status boundaries_create(schedule *plan);

/// Has a context import an input or output. False if the devices that do so already rule that out.
bool boundary_add_site(boundary *edge, const yard_context *context, const yard_factory *importer);

/// The site on `device`, or else the first.
uint32_t boundary_site_of(const boundary *edge, const yard_device *device);

/// Chooses fallbacks, and refuses what a strict graph cannot import.
yard_status boundaries_finish(schedule *plan);

// lower.c and order.c

/// Turns nodes into places, tasks and edges.
yard_status lower_nodes(schedule *plan);

/// Adds the waits that keep the queues from racing, on data and on reused memory alike.
yard_status order_tasks(schedule *plan);

// run.c and submit.c

yard_status runs_prepare(schedule *plan, size_t count);
void runs_destroy(schedule *plan);

/// Uploads the constants, and waits.
yard_status upload_constants(schedule *plan);
