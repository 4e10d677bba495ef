// The picture: what it shows, that names stay text, and that it stays small.
#include <stdio.h>
#include <stdlib.h>

#include "plan/sample.h"
#include "support/test.h"

static yard_status write_to_stream(void *context, const char *text, size_t length) {
    return fwrite(text, 1, length, context) == length ? YARD_OK : YARD_SYSTEM_ERROR;
}

static char *picture_of(const yard_problem *problem, yard_strategy strategy) {
    char *text = nullptr;
    size_t length = 0;
    yard_plan *plan = nullptr;
    FILE *stream = open_memstream(&text, &length);
    assert_ok(yard_plan_create(problem, &(yard_plan_options){.strategy = strategy}, &plan));
    assert_ok(yard_plan_draw(problem, plan, write_to_stream, stream));
    fclose(stream);
    yard_plan_destroy(plan);
    assert_int_equal(strlen(text), length);
    assert_string_equal(text + length - strlen("</svg>\n"), "</svg>\n");
    return text;
}

static size_t occurrences(const char *text, const char *word) {
    size_t count = 0;
    for (size_t length = strlen(word); *text != '\0'; text++) {
        count += *text == *word && strncmp(text, word, length) == 0;
    }
    return count;
}

static void each_buffer_has_a_tooltip_and_names_stay_text(void **) {
    yard_problem problem = {3,
                            (int64_t[]){0, 1, 2},
                            (int64_t[]){2, 3, 4},
                            (uint64_t[]){4096, 1024, 4096},
                            (const char *[]){"<script>&",
                                             "gr\xc3\xb6\xc3\x9f"
                                             "e %s",
                                             "bad\x01\xff\xed\xa0\x80"},
                            .capacity = 6144};
    char *text = picture_of(&problem, YARD_STRATEGY_DEFAULT);
    assert_int_equal(occurrences(text, "<title>"), 3);
    assert_int_equal(occurrences(text, "<title>\"&lt;script&gt;&amp;\": 4.0 KiB at "), 1);
    assert_int_equal(occurrences(text, "\"gr\xc3\xb6\xc3\x9f"
                                       "e %s\": 1.0 KiB"),
                     1);
    assert_int_equal(occurrences(text, "\"bad&#xfffd;&#xfffd;&#xfffd;&#xfffd;&#xfffd;\""), 1);
    assert_int_equal(occurrences(text, "3 buffers in 5.0 KiB"), 1);
    assert_int_equal(occurrences(text, "capacity 6.0 KiB"), 1);
    assert_int_equal(occurrences(text, "stroke-dasharray"), 1);
    free(text);
}

static void an_empty_problem_has_a_picture(void **) {
    char *text = picture_of(&(yard_problem){0}, YARD_STRATEGY_DEFAULT);
    assert_int_equal(occurrences(text, "0 buffers in 0 B"), 1);
    free(text);
}

static void each_memory_has_a_panel(void **) {
    sample *made = sample_long(1, 100, 10, ALL_FEATURES & ~WITH_BINS);
    char *text = picture_of(&made->problem, YARD_STRATEGY_GREEDY);
    assert_int_equal(occurrences(text, ">memory "), made->problem.memory_count);
    assert_int_equal(occurrences(text, "<path fill=\"none\""), made->problem.memory_count);
    free(text);
    sample_destroy(made);
}

static void very_many_buffers_give_a_small_file(void **) {
    sample *made = sample_long(1, 100000, 10, 0);
    char *text = picture_of(&made->problem, YARD_STRATEGY_GREEDY);
    assert_true(strlen(text) < 1 << 20 && occurrences(text, "<title>") > 1000);
    assert_true(occurrences(text, "v1H") > 50);
    free(text);
    sample_destroy(made);
}

static yard_status refuse_to_write(void *context, const char *, size_t) {
    ++*(int *)context;
    return yard_fail(YARD_SYSTEM_ERROR, "the disk is full");
}

static void a_failure_to_write_ends_the_picture(void **) {
    sample *made = sample_long(1, 10, 3, 0);
    yard_plan *plan = nullptr;
    int calls = 0;
    assert_ok(yard_plan_create(&made->problem, nullptr, &plan));
    assert_fails(yard_plan_draw(&made->problem, plan, refuse_to_write, &calls), YARD_SYSTEM_ERROR,
                 "disk is full");
    assert_int_equal(calls, 1);
    made->problem.count--;
    assert_fails(yard_plan_draw(&made->problem, plan, refuse_to_write, &calls), YARD_INVALID_ARGUMENT,
                 "another problem");
    yard_plan_destroy(plan);
    sample_destroy(made);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_buffer_has_a_tooltip_and_names_stay_text),
        cmocka_unit_test(an_empty_problem_has_a_picture),
        cmocka_unit_test(each_memory_has_a_panel),
        cmocka_unit_test(very_many_buffers_give_a_small_file),
        cmocka_unit_test(a_failure_to_write_ends_the_picture),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
