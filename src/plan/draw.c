// The picture of a plan: a panel for each memory, with time to the right and offsets upward.
#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "plan/holdings.h"
#include "plan/svg.h"

/// Lengths are in tenths of a pixel.
constexpr int PICTURE_WIDTH = 9600;
constexpr int PLOT_LEFT = 900;
constexpr int PLOT_WIDTH = 8500;
constexpr int TITLE_HEIGHT = 300;
constexpr int PANEL_MARGIN = 300;
constexpr int PLOTS_HEIGHT = 3600;
constexpr int LEAST_PLOT_HEIGHT = 1200;
constexpr int TICKS = 4;
constexpr int COLOURS = 6;
constexpr int CURVE_POINTS = 850;
constexpr int SHADE_COLUMNS = 212;
constexpr int SHADE_ROWS = 100;
constexpr int SHADE_LEVELS = 3;
constexpr int DETAIL_BYTES = 600000; ///< Buffers are drawn one by one until the text is this long.

typedef struct panel {
    uint64_t used, scale; ///< The bytes of its arenas, and those that its height stands for.
    int bottom;
} panel;

typedef struct picture {
    svg out;
    scratch memory;
    workload work;
    const yard_plan *plan;
    int64_t begin;
    uint64_t duration;
    int plot_height, height;
    panel panels[YARD_PLAN_MAX_MEMORIES];
    uint64_t *arena_base; ///< A memory's arenas are drawn end to end.
} picture;

typedef struct box {
    double left, right, top, bottom;
} box;

static double x_of(const picture *view, int64_t time) {
    return PLOT_LEFT + PLOT_WIDTH * (double)((uint64_t)time - (uint64_t)view->begin) / (double)view->duration;
}

static double y_of(const picture *view, uint32_t memory, uint64_t offset) {
    const panel *area = &view->panels[memory];
    return area->bottom - view->plot_height * MIN((double)offset / (double)area->scale, 1.0);
}

static box box_of(const picture *view, const holding *part) {
    const yard_placement *at = &view->plan->placement;
    uint32_t memory = at->memory[part->owner];
    uint64_t base = view->arena_base[at->arena[part->owner]] + at->offset[part->owner];
    return (box){x_of(view, part->lower), x_of(view, part->upper), y_of(view, memory, base + part->high),
                 y_of(view, memory, base + part->low)};
}

static void measure_time(picture *view) {
    const yard_problem *problem = view->work.problem;
    int64_t end = problem->count != 0 ? problem->upper[0] : 1;
    view->begin = problem->count != 0 ? problem->lower[0] : 0;
    for (size_t i = 0; i < problem->count; i++) {
        view->begin = MIN(view->begin, problem->lower[i]);
        end = MAX(end, problem->upper[i]);
    }
    view->duration = (uint64_t)end - (uint64_t)view->begin;
}

/// A capacity far above what is used would flatten the plan, so it is named but lies outside the panel.
static bool shows_capacity(const picture *view, uint32_t memory) {
    return capacity_of(view->work.problem, memory) / 4 <= view->panels[memory].used;
}

static yard_status measure_panels(picture *view) {
    const yard_plan *plan = view->plan;
    TAKE(&view->memory, view->arena_base, plan->arena_count);
    for (size_t i = 0; i < plan->arena_count; i++) {
        view->arena_base[i] = view->panels[plan->arenas[i].memory].used;
        view->panels[plan->arenas[i].memory].used += plan->arenas[i].size;
    }
    int count = (int)memory_count_of(view->work.problem);
    view->plot_height = MAX(PLOTS_HEIGHT / count, LEAST_PLOT_HEIGHT);
    for (int i = 0; i < count; i++) {
        panel *area = &view->panels[i];
        area->scale = MAX(area->used, shows_capacity(view, i) ? capacity_of(view->work.problem, i) : 1);
        area->bottom = TITLE_HEIGHT + (i + 1) * (PANEL_MARGIN + view->plot_height);
    }
    view->height = view->panels[count - 1].bottom + PANEL_MARGIN;
    return YARD_OK;
}

static void draw_heading(picture *view) {
    const yard_plan *plan = view->plan;
    svg_print(&view->out,
              "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
              "font-family=\"sans-serif\" font-size=\"115\" fill=\"#334\">\n"
              "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
              PICTURE_WIDTH / 10, view->height / 10, PICTURE_WIDTH, view->height);
    svg_print(&view->out,
              "<text x=\"%d\" y=\"%d\" font-size=\"160\">%zu buffers in %s. Lower bound: %s.%s%s</text>\n",
              PLOT_LEFT, TITLE_HEIGHT, plan->count, yard_size_text_of(plan->arena_size).text,
              yard_size_text_of(plan->lower_bound).text, plan->optimal ? " Optimal." : "",
              plan->verdict != YARD_FITS ? " Over capacity." : "");
}

static void draw_rule(picture *view, int y, const char *style) {
    svg_print(&view->out, "<path d=\"M%d %dh%d\" %s/>\n", PLOT_LEFT, y, PLOT_WIDTH, style);
}

static void draw_axes(picture *view, uint32_t memory) {
    const panel *area = &view->panels[memory];
    for (unsigned tick = 0; tick <= TICKS; tick++) {
        uint64_t offset = area->scale / TICKS * tick + area->scale % TICKS * tick / TICKS;
        int y = (int)y_of(view, memory, offset);
        draw_rule(view, y, "stroke=\"#dde\" stroke-width=\"10\"");
        svg_print(&view->out, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>\n", PLOT_LEFT - 60,
                  y + 40, yard_size_text_of(offset).text);
        uint64_t elapsed = view->duration / TICKS * tick + view->duration % TICKS * tick / TICKS;
        int64_t time = (int64_t)((uint64_t)view->begin + elapsed);
        if (memory + 1 == memory_count_of(view->work.problem)) {
            svg_print(&view->out, "<text x=\"%d\" y=\"%d\" text-anchor=\"%s\">%s%" PRId64 "</text>\n",
                      (int)x_of(view, time), area->bottom + 180, tick == TICKS ? "end" : "middle",
                      tick == TICKS ? "time " : "", time);
        }
    }
}

static void draw_caption(picture *view, uint32_t memory) {
    const yard_problem *problem = view->work.problem;
    uint64_t capacity = capacity_of(problem, memory);
    int y = view->panels[memory].bottom - view->plot_height - 70;
    if (problem->memory_count != 0) {
        svg_print(&view->out, "<text x=\"%d\" y=\"%d\">memory ", PLOT_LEFT, y);
        svg_text(&view->out, memory_label(problem, memory).text);
        svg_print(&view->out, ": %s</text>\n", yard_size_text_of(view->panels[memory].used).text);
    }
    svg_print(&view->out, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">&#x2501; load", PLOT_LEFT + PLOT_WIDTH,
              y);
    if (capacity != UINT64_MAX) {
        svg_print(&view->out, "<tspan dx=\"200\" fill=\"#d22\">&#x2505; capacity %s</tspan>",
                  yard_size_text_of(capacity).text);
    }
    svg_print(&view->out, "</text>\n");
    if (shows_capacity(view, memory)) {
        draw_rule(view, (int)y_of(view, memory, capacity),
                  "stroke=\"#d22\" stroke-width=\"18\" stroke-dasharray=\"80 50\"");
    }
}

static void draw_buffer(picture *view, const holding *part) {
    static const char *const colours[COLOURS] = {"#6fa8dc", "#f2b366", "#82c79b",
                                                 "#b79fd9", "#e8918f", "#7fcdd1"};
    const yard_problem *problem = view->work.problem;
    uint32_t buffer = part->owner;
    box area = box_of(view, part);
    int width = MAX((int)area.right - (int)area.left, 1);
    int height = MAX((int)area.bottom - (int)area.top, 1);
    svg_print(&view->out, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\"%s><title>",
              (int)area.left, (int)area.top, width, height, colours[root_of(&view->work, buffer) % COLOURS],
              MIN(width, height) < 25 ? "" : " stroke=\"#fff\"");
    svg_text(&view->out, buffer_label(problem, buffer).text);
    svg_print(&view->out, ": %s at %" PRIu64 ", time %" PRId64 " to %" PRId64,
              yard_size_text_of(problem->size[buffer]).text, view->plan->placement.offset[buffer],
              problem->lower[buffer], problem->upper[buffer]);
    if (splits_memories(problem)) {
        svg_print(&view->out, ", arena %" PRIu32, view->plan->placement.arena[buffer]);
    }
    svg_print(&view->out, "</title></rect>\n");
}

typedef double shade_row[SHADE_COLUMNS + 2];

/// Marks a corner of a box so that running sums over rows and columns give how much of each cell is covered.
static void add_corner(const picture *view, shade_row *cells, double x, double y, double sign) {
    x = (x - PLOT_LEFT) * SHADE_COLUMNS / PLOT_WIDTH;
    y = y * SHADE_ROWS / view->height;
    int column = (int)x;
    int row = (int)y;
    cells[row][column] += sign * (1 - (x - column)) * (1 - (y - row));
    cells[row][column + 1] += sign * (x - column) * (1 - (y - row));
    cells[row + 1][column] += sign * (1 - (x - column)) * (y - row);
    cells[row + 1][column + 1] += sign * (x - column) * (y - row);
}

static int shade_level(double covered) {
    return covered < 0.01 ? 0 : 1 + (int)MIN(covered * SHADE_LEVELS, SHADE_LEVELS - 1.0);
}

static void draw_shade_level(picture *view, shade_row *cells, int level) {
    svg_print(&view->out, "<path fill=\"#47a\" opacity=\".%d\" pointer-events=\"none\" d=\"", 2 * level);
    for (int row = 0; row < SHADE_ROWS; row++) {
        for (int start = 0, end = 0; start < SHADE_COLUMNS; start = end + 1) {
            for (end = start; end < SHADE_COLUMNS && shade_level(cells[row][end]) == level;) {
                end++;
            }
            if (end > start) {
                svg_print(&view->out, "M%d %dH%dv1H%d", start, row, end, start);
            }
        }
    }
    svg_print(&view->out, "\"/>\n");
}

static yard_status draw_shade(picture *view, holdings held, const keyed *order, size_t start) {
    shade_row *cells;
    TAKE_ZEROED(&view->memory, cells, SHADE_ROWS + 2);
    for (size_t i = start; i < held.count; i++) {
        box area = box_of(view, &held.items[order[i].item]);
        add_corner(view, cells, area.left, area.top, 1);
        add_corner(view, cells, area.right, area.top, -1);
        add_corner(view, cells, area.left, area.bottom, -1);
        add_corner(view, cells, area.right, area.bottom, 1);
    }
    for (int row = 0; row < SHADE_ROWS; row++) {
        double sum = 0;
        for (int column = 0; column < SHADE_COLUMNS; column++) {
            sum += cells[row][column];
            cells[row][column] = sum + (row > 0 ? cells[row - 1][column] : 0);
        }
    }
    svg_print(
        &view->out,
        "<svg x=\"%d\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" preserveAspectRatio=\"none\">\n",
        PLOT_LEFT, PLOT_WIDTH, view->height, SHADE_COLUMNS, SHADE_ROWS);
    for (int level = 1; level <= SHADE_LEVELS; level++) {
        draw_shade_level(view, cells, level);
    }
    svg_print(&view->out, "</svg>\n");
    return YARD_OK;
}

/// Largest first, which also leaves aliases visible on top of their parents.
static yard_status draw_buffers(picture *view) {
    size_t mark = scratch_mark(&view->memory);
    holdings held;
    keyed *order;
    YARD_TRY(holdings_of_buffers(&view->memory, &view->work, &held));
    TAKE(&view->memory, order, held.count);
    for (uint32_t i = 0; i < held.count; i++) {
        box area = box_of(view, &held.items[i]);
        order[i] = (keyed){~(uint64_t)((area.right - area.left) * (area.bottom - area.top) * 256), i};
    }
    YARD_TRY(sort_keyed(&view->memory, order, held.count));
    size_t drawn = 0;
    svg_print(&view->out, "<g stroke-width=\"6\">\n");
    for (; drawn < held.count && view->out.written < DETAIL_BYTES && view->out.status == YARD_OK; drawn++) {
        draw_buffer(view, &held.items[order[drawn].item]);
    }
    svg_print(&view->out, "</g>\n");
    if (drawn < held.count) {
        YARD_TRY(draw_shade(view, held, order, drawn));
    }
    scratch_rewind(&view->memory, mark);
    return YARD_OK;
}

/// Each step of the curve shows the greatest load within its width, so that no peak is lost.
static void draw_load(picture *view, holdings held, timeline events, uint32_t memory) {
    uint64_t peaks[CURVE_POINTS + 1] = {};
    int points = CURVE_POINTS / (int)(1 + memory_count_of(view->work.problem) / 8);
    uint64_t load = 0;
    int column = 0;
    uint32_t index;
    for (bool is_birth; timeline_next(&events, &index, &is_birth);) {
        const holding *part = &held.items[index];
        if (view->plan->placement.memory[part->owner] == memory) {
            double x = (x_of(view, is_birth ? part->lower : part->upper) - PLOT_LEFT) * points / PLOT_WIDTH;
            for (; column < (int)x; column++) {
                peaks[column] = MAX(peaks[column], load);
            }
            load += is_birth ? part->high - part->low : part->low - part->high;
            peaks[column] = MAX(peaks[column], is_birth ? load : 0);
        }
    }
    svg_print(&view->out,
              "<path fill=\"none\" stroke=\"#223\" stroke-width=\"12\" pointer-events=\"none\" d=\"M%d %d",
              PLOT_LEFT, (int)y_of(view, memory, peaks[0]));
    for (column = 1; column < points; column++) {
        if (peaks[column] != peaks[column - 1]) {
            svg_print(&view->out, "H%dV%d", PLOT_LEFT + column * PLOT_WIDTH / points,
                      (int)y_of(view, memory, peaks[column]));
        }
    }
    svg_print(&view->out, "H%d\"/>\n", PLOT_LEFT + PLOT_WIDTH);
}

static yard_status draw_picture(picture *view, const yard_problem *problem) {
    YARD_TRY(workload_open(&view->memory, problem, &view->work));
    measure_time(view);
    YARD_TRY(measure_panels(view));
    draw_heading(view);
    for (uint32_t memory = 0; memory < memory_count_of(problem); memory++) {
        draw_axes(view, memory);
    }
    YARD_TRY(draw_buffers(view));
    holdings held;
    timeline events;
    YARD_TRY(holdings_of_families(&view->memory, &view->work, &held));
    YARD_TRY(timeline_open(&view->memory, held, &events));
    for (uint32_t memory = 0; memory < memory_count_of(problem); memory++) {
        draw_load(view, held, events, memory);
        draw_caption(view, memory);
    }
    svg_print(&view->out, "</svg>\n");
    return view->out.status;
}

static bool is_plan_of(const yard_problem *problem, const yard_plan *plan) {
    bool matches = plan->count == problem->count;
    for (size_t i = 0; i < plan->arena_count; i++) {
        matches &= plan->arenas[i].memory < memory_count_of(problem);
    }
    return matches;
}

yard_status yard_plan_draw(const yard_problem *problem, const yard_plan *plan, yard_text_writer write,
                           void *context) {
    REQUIRE(problem);
    REQUIRE(plan);
    REQUIRE(write);
    if (!is_plan_of(problem, plan)) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the plan was made for another problem");
    }
    picture view = {.out = {write, context}, .plan = plan};
    scratch_init(&view.memory, plan->allocator, nullptr);
    yard_status status = draw_picture(&view, problem);
    scratch_rewind(&view.memory, 0);
    return status;
}
