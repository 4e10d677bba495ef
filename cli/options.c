// Every option in one table, from which both parsing and help follow.
#include "options.h"

#include <getopt.h>
#include <string.h>

#include "lifetimes/number.h"

// NOLINTNEXTLINE(readability-enum-initial-value): getopt knows an option by its letter, if it has one.
typedef enum option_id {
    OPTION_OUTPUT = 'o',
    OPTION_HELP = 'h',
    OPTION_SVG = 256,
    OPTION_CAPACITY,
    OPTION_ALIGNMENT,
    OPTION_MEMORY,
    OPTION_MAX_ARENA_SIZE,
    OPTION_BINS,
    OPTION_STRATEGY,
    OPTION_EFFORT,
    OPTION_TIME_LIMIT,
    OPTION_THREADS,
    OPTION_DEVICE,
    OPTION_LIMIT,
    OPTION_JSON,
} option_id;

typedef struct option_entry {
    option_id id;
    option_group group;
    const char *name, *value, *help;
} option_entry;

static const option_entry entries[] = {
    {OPTION_OUTPUT, OPTIONS_OUTPUT, "output", "PLAN.csv", "write the plan; - is standard output"},
    {OPTION_SVG, OPTIONS_OUTPUT, "svg", "FILE", "draw the plan"},
    {OPTION_DEVICE, OPTIONS_DEVICE, "device", "ID", "such as cpu or cuda:0 (first GPU, else cpu)"},
    {OPTION_LIMIT, OPTIONS_POOL, "limit", "BYTES", "the most that the pool may hold"},
    {OPTION_CAPACITY, OPTIONS_LIMITS, "capacity", "BYTES", "the size that the plan must fit"},
    {OPTION_ALIGNMENT, OPTIONS_LIMITS, "alignment", "BYTES", "every offset is a multiple of this (1)"},
    {OPTION_MEMORY, OPTIONS_LIMITS, "memory", "NAME[:BYTES[:COST]]",
     "one of several memories, cheapest first"},
    {OPTION_MAX_ARENA_SIZE, OPTIONS_ARENAS, "max-arena-size", "BYTES", "split memory into arenas no larger"},
    {OPTION_BINS, OPTIONS_ARENAS, "bins", nullptr, "each arena holds one buffer at a time"},
    {OPTION_STRATEGY, OPTIONS_PLANNING, "strategy", "NAME", "default, greedy, no-reuse or bins"},
    {OPTION_EFFORT, OPTIONS_PLANNING, "effort", "N", "search N times as much, repeatably (1)"},
    {OPTION_TIME_LIMIT, OPTIONS_PLANNING, "time-limit", "SECONDS", "search for up to this long instead"},
    {OPTION_THREADS, OPTIONS_PLANNING, "threads", "N", "search on at most N threads (all)"},
    {OPTION_JSON, OPTIONS_COMMON, "json", nullptr, "print one JSON object"},
    {OPTION_HELP, OPTIONS_COMMON, "help", nullptr, "print this help"},
};

constexpr int ENTRY_COUNT = sizeof entries / sizeof *entries;

void options_print_help(unsigned groups, FILE *stream) {
    for (const option_entry *entry = entries; entry < entries + ENTRY_COUNT; entry++) {
        if ((entry->group & groups) == 0) {
            continue;
        }
        char letter[] = {'-', (char)entry->id, ',', '\0'}, usage[64];
        snprintf(usage, sizeof usage, "--%s %s", entry->name, entry->value != nullptr ? entry->value : "");
        fprintf(stream, "  %3s %-29s %s\n", entry->id < OPTION_SVG ? letter : "", usage, entry->help);
    }
}

static const char *parse_alignment(const char *text, uint64_t *out) {
    const char *complaint = parse_size(text, out);
    return complaint == nullptr && *out == 0 ? "must be at least 1" : complaint;
}

/// Some write 0 for "no limit" and others for "no room", so neither is guessed.
static const char *parse_limit(const char *text, uint64_t *out) {
    const char *complaint = parse_size(text, out);
    return complaint == nullptr && *out == 0 ? "must be at least 1: for no limit, leave the option out"
                                             : complaint;
}

static const char *parse_count(const char *text, int64_t least, uint32_t *out) {
    int64_t count = 0;
    const char *complaint = strchr(text, ',') ? "is not a number" : parse_integer(text, strlen(text), &count);
    *out = (uint32_t)count;
    if (complaint == nullptr && (count < least || count > UINT32_MAX)) {
        return least == 0 ? "must be from 0 to 4294967295" : "must be from 1 to 4294967295";
    }
    return complaint;
}

static const char *parse_strategy(const char *text, yard_strategy *out) {
    bool known = yard_strategy_from_name(text, out) == YARD_OK && *out != YARD_STRATEGY_CALLBACK;
    return known ? nullptr : "must be default, greedy, no-reuse or bins";
}

static const char *add_memory(const char *text, options *out) {
    size_t index = out->limits.memory_count;
    if (index == YARD_PLAN_MAX_MEMORIES) {
        return "is one more than the limit of 64 memories";
    }
    char *name = out->memory_names[index], *cost = name;
    if (snprintf(name, MEMORY_NAME_CAPACITY, "%s", text) >= MEMORY_NAME_CAPACITY) {
        return "is longer than the limit of 63 characters";
    }
    strsep(&cost, ":");
    const char *capacity = strsep(&cost, ":");
    yard_plan_memory *memory = &out->memories[index];
    uint32_t cost_per_byte = (uint32_t)index + 1;
    if (*name == '\0' ||
        (capacity != nullptr && *capacity != '\0' && parse_limit(capacity, &memory->capacity) != nullptr) ||
        (cost != nullptr && parse_count(cost, 0, &cost_per_byte) != nullptr)) {
        return "must look like dram, sram:256K or sram:256K:1";
    }
    for (size_t earlier = 0; earlier < index; earlier++) {
        if (strcmp(out->memory_names[earlier], name) == 0) {
            return "repeats a name";
        }
    }
    memory->name = name;
    memory->cost = cost_per_byte;
    out->limits.memories = out->memories;
    out->limits.memory_count++;
    return nullptr;
}

static const char *set_text(const char *text, const char **out) {
    *out = text;
    return *text == '\0' ? "is empty" : nullptr;
}

static const char *set_flag(bool *out) {
    *out = true;
    return nullptr;
}

/// Returns what is wrong with `value`, or null.
static const char *apply(option_id id, const char *value, options *out) {
    switch (id) {
    case OPTION_OUTPUT:
        return set_text(value, &out->output);
    case OPTION_SVG:
        return set_text(value, &out->svg);
    case OPTION_DEVICE:
        return set_text(value, &out->device);
    case OPTION_LIMIT:
        return parse_limit(value, &out->pool_limit);
    case OPTION_CAPACITY:
        return parse_limit(value, &out->limits.capacity);
    case OPTION_ALIGNMENT:
        return parse_alignment(value, &out->limits.min_alignment);
    case OPTION_MEMORY:
        return add_memory(value, out);
    case OPTION_MAX_ARENA_SIZE:
        return parse_limit(value, &out->limits.max_arena_size);
    case OPTION_BINS:
        return set_flag(&out->limits.bins);
    case OPTION_STRATEGY:
        return parse_strategy(value, &out->planning.strategy);
    case OPTION_EFFORT:
        return parse_count(value, 1, &out->planning.effort);
    case OPTION_TIME_LIMIT:
        return parse_seconds(value, &out->planning.time_limit);
    case OPTION_THREADS:
        return parse_count(value, 1, &out->planning.threads);
    case OPTION_JSON:
        return set_flag(&out->json);
    case OPTION_HELP:
        return set_flag(&out->help);
    }
    return nullptr;
}

static const option_entry *entry_of(int id, unsigned groups) {
    for (const option_entry *entry = entries; entry < entries + ENTRY_COUNT; entry++) {
        if ((int)entry->id == id && (entry->group & groups) != 0) {
            return entry;
        }
    }
    return nullptr;
}

static yard_status add_operand(const char *operand, options *out) {
    if (out->input != nullptr) {
        return yard_fail(YARD_INVALID_ARGUMENT, "unexpected argument \"%s\" after \"%s\"", operand,
                         out->input);
    }
    out->input = operand;
    return YARD_OK;
}

/// `found` is what getopt_long() returned for `argument`.
static yard_status take_option(int found, const char *argument, unsigned groups, options *out) {
    if (found == 1) {
        return add_operand(argument, out);
    }
    if (found == ':') {
        return yard_fail(YARD_INVALID_ARGUMENT, "%s needs a value", argument);
    }
    const option_entry *entry = entry_of(found, groups);
    if (entry == nullptr) {
        return yard_fail(YARD_INVALID_ARGUMENT, "unknown option %s", argument);
    }
    const char *complaint = apply(entry->id, optarg, out);
    if (complaint != nullptr) {
        return yard_fail(YARD_INVALID_ARGUMENT, "--%s (%s) %s", entry->name, optarg, complaint);
    }
    return YARD_OK;
}

yard_status options_parse(int count, char **arguments, unsigned groups, options *out) {
    struct option names[ENTRY_COUNT + 1] = {}, *next_name = names;
    for (const option_entry *entry = entries; entry < entries + ENTRY_COUNT; entry++) {
        if ((entry->group & groups) != 0) {
            int takes_value = entry->value != nullptr ? required_argument : no_argument;
            *next_name++ = (struct option){entry->name, takes_value, nullptr, (int)entry->id};
        }
    }
    // "-" has operands come in their order, so that `current` is the argument being read.
    optind = 0;
    int found = 0;
    for (int current = 1; (found = getopt_long(count, arguments, "-:o:h", names, nullptr)) != -1;
         current = optind) {
        YARD_TRY(take_option(found, arguments[current], groups, out));
    }
    for (int after_dashes = optind; after_dashes < count; after_dashes++) {
        YARD_TRY(add_operand(arguments[after_dashes], out));
    }
    if (out->limits.capacity != 0 && out->limits.memory_count > 0) {
        return yard_fail(YARD_INVALID_ARGUMENT, "--capacity cannot go with --memory, which has its own");
    }
    return YARD_OK;
}
