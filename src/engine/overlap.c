// Checking a run's bindings before it is submitted. A training step may have thousands, so they are sorted.
#include "base/status.h"
#include "engine/run.h"
#include "plan/sort.h"

/// The parts of an address, least significant first.
typedef enum address_part {
    PART_START,
    PART_NAME, ///< The handle or the descriptor. All host memory has one name.
    PART_SOURCE,
    ADDRESS_PARTS
} address_part;

static uint64_t part_of(const yard_run *run, uint32_t index, address_part part) {
    const yard_external *memory = &run->terminals[index].bound->memory;
    if (part == PART_SOURCE) {
        return memory->source;
    }
    if (memory->source == YARD_SOURCE_HOST) {
        return part == PART_START ? (uintptr_t)memory->pointer + memory->offset : 0;
    }
    if (part == PART_START) {
        return memory->offset;
    }
    return memory->source == YARD_SOURCE_NATIVE ? (uintptr_t)memory->pointer : (uint64_t)memory->descriptor;
}

static const char *name_of(const yard_run *run, uint32_t index) {
    return run->plan->graph->symbols.items[run->plan->boundaries.items[index].id].name;
}

/// Lists the terminals that have any bytes, and returns how many there are.
static size_t sort_by_address(const yard_run *run) {
    size_t count = 0;
    for (uint32_t i = 0; i < run->plan->boundaries.count; i++) {
        if (run->plan->boundaries.items[i].size > 0) {
            run->by_address[count++].item = i;
        }
    }
    for (address_part part = PART_START; part < ADDRESS_PARTS; part++) {
        for (size_t i = 0; i < count; i++) {
            run->by_address[i].key = part_of(run, run->by_address[i].item, part);
        }
        sort_with_spare(run->by_address, count, run->by_address + count);
    }
    return count;
}

static uint64_t end_of(const yard_run *run, uint32_t index) {
    return part_of(run, index, PART_START) + run->plan->boundaries.items[index].size;
}

static bool reaches_into(const yard_run *run, uint32_t earlier, uint32_t later) {
    return part_of(run, earlier, PART_SOURCE) == part_of(run, later, PART_SOURCE) &&
           part_of(run, earlier, PART_NAME) == part_of(run, later, PART_NAME) &&
           end_of(run, earlier) > part_of(run, later, PART_START);
}

/// Only inputs may overlap, so it is enough to compare each terminal with the earlier one that ends last.
static yard_status check_overlaps(const yard_run *run) {
    const boundary *edges = run->plan->boundaries.items;
    size_t count = sort_by_address(run);
    uint32_t furthest = run->by_address[0].item;
    for (size_t i = 1; i < count; i++) {
        uint32_t next = run->by_address[i].item;
        bool overlaps = reaches_into(run, furthest, next);
        if (overlaps && (edges[furthest].is_output || edges[next].is_output)) {
            uint32_t output = edges[furthest].is_output ? furthest : next;
            return yard_fail(YARD_INVALID_ARGUMENT, "the memory of output \"%s\" overlaps that of \"%s\"",
                             name_of(run, output), name_of(run, output == next ? furthest : next));
        }
        if (!overlaps || end_of(run, next) > end_of(run, furthest)) {
            furthest = next;
        }
    }
    return YARD_OK;
}

yard_status run_check_bindings(const yard_run *run) {
    for (uint32_t i = 0; i < run->plan->boundaries.count; i++) {
        if (run->terminals[i].bound == nullptr) {
            return yard_fail(YARD_INVALID_ARGUMENT, "tensor \"%s\" is not bound", name_of(run, i));
        }
    }
    return check_overlaps(run);
}
