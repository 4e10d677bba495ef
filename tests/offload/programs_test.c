// Programs, global variables and kernels, on the CPU device.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "fixture.h"

constexpr int WORDS = 64;
constexpr int TABLE_SIZE = WORDS * sizeof(uint32_t);

static const ol_kernel_launch_size_args_t one_thread_a_word = {1, {4, 1, 1}, {WORDS / 4, 1, 1}, 0};

static char image[1 << 20];
static size_t image_size;
static ol_program_handle_t program;

static int read_image(void **) {
    FILE *file = fopen(module_path("kernels.so"), "rb");
    if (file == nullptr) {
        return -1;
    }
    image_size = fread(image, 1, sizeof image, file);
    return fclose(file);
}

static int load_program(void **state) {
    fixture_open(state);
    assert_success(olCreateProgram(device, image, image_size, &program));
    return 0;
}

static ol_symbol_handle_t find(const char *name, ol_symbol_kind_t kind) {
    ol_symbol_handle_t symbol = nullptr;
    assert_success(olGetSymbol(program, name, kind, &symbol));
    return symbol;
}

static uint32_t *table_address() {
    uint32_t *address = nullptr;
    assert_success(olGetSymbolInfo(find("table", OL_SYMBOL_KIND_GLOBAL_VARIABLE),
                                   OL_SYMBOL_INFO_GLOBAL_VARIABLE_ADDRESS, sizeof address, &address));
    return address;
}

static ol_result_t launch(ol_queue_handle_t on, const char *name, const void *arguments, size_t size) {
    return olLaunchKernel(on, device, find(name, OL_SYMBOL_KIND_KERNEL), arguments, size, &one_thread_a_word);
}

static void data_makes_a_round_trip_through_a_global(void **) {
    uint32_t sent[WORDS], received[WORDS] = {};
    fill_randomly(sent, TABLE_SIZE, 1);
    assert_success(olMemcpy(queue, table_address(), device, sent, host, TABLE_SIZE));
    assert_success(olMemcpy(queue, received, host, table_address(), device, TABLE_SIZE));
    assert_success(olSyncQueue(queue));
    assert_memory_equal(received, sent, TABLE_SIZE);
    assert_device_holds(table_address() + 5, sent + 5, 8);
}

static void a_kernel_reads_what_was_copied_to_a_global(void **) {
    uint32_t sent[WORDS];
    struct {
        uint8_t factor;
        uint32_t *out;
        uint16_t amount;
    } padded = {3, allocate(device, OL_ALLOC_TYPE_MANAGED, TABLE_SIZE), 1000};
    fill_randomly(sent, TABLE_SIZE, 2);
    assert_success(olMemcpy(queue, table_address(), device, sent, host, TABLE_SIZE));
    assert_success(launch(queue, "read_table", &padded, sizeof padded));
    assert_success(olSyncQueue(queue));
    for (size_t index = 0; index < WORDS; index++) {
        assert_int_equal(padded.out[index], sent[index] * 3 + 1000);
    }
}

static void what_a_kernel_wrote_to_a_global_is_copied_out(void **) {
    for (uint8_t factor = 1; factor <= 2; factor++) {
        ol_queue_handle_t on = factor == 1 ? queue : nullptr;
        uint32_t received[WORDS] = {};
        assert_success(launch(on, "write_table", &factor, sizeof factor));
        assert_success(olMemcpy(on, received, host, table_address(), device, TABLE_SIZE));
        assert_success(olSyncQueue(queue));
        for (size_t index = 0; index < WORDS; index++) {
            assert_int_equal(received[index], index * factor);
        }
    }
}

static void work_on_a_global_ends_with_it(void **) {
    uint32_t words[WORDS + 1] = {};
    assert_error(olMemcpy(queue, table_address(), device, words, host, sizeof words), INVALID_SIZE);
    assert_error(olMemcpy(nullptr, words, host, table_address() + 1, device, TABLE_SIZE), INVALID_SIZE);
    assert_error(olMemFill(nullptr, table_address() + 1, 1, "a", TABLE_SIZE), INVALID_SIZE);
    assert_success(olMemFill(nullptr, table_address(), 1, "a", TABLE_SIZE));
    assert_device_holds(table_address() + WORDS - 1, "aaaa", 4);
}

static void symbols_have_one_handle_and_one_kind(void **) {
    size_t size = 0;
    ol_symbol_handle_t missing = nullptr, table = find("table", OL_SYMBOL_KIND_GLOBAL_VARIABLE),
                       kernel = find("fail", OL_SYMBOL_KIND_KERNEL);
    assert_ptr_equal(table, find("table", OL_SYMBOL_KIND_GLOBAL_VARIABLE));
    assert_ptr_equal(kernel, find("fail", OL_SYMBOL_KIND_KERNEL));
    assert_error(olGetSymbol(program, "table", OL_SYMBOL_KIND_KERNEL, &missing), NOT_FOUND);
    assert_error(olGetSymbol(program, "absent", OL_SYMBOL_KIND_GLOBAL_VARIABLE, &missing), NOT_FOUND);
    assert_error(olGetSymbol(program, "table", OL_SYMBOL_KIND_LAST, &missing), INVALID_ENUMERATION);
    assert_success(olGetSymbolInfo(table, OL_SYMBOL_INFO_GLOBAL_VARIABLE_SIZE, sizeof size, &size));
    assert_int_equal(size, TABLE_SIZE);
    assert_error(olGetSymbolInfo(kernel, OL_SYMBOL_INFO_GLOBAL_VARIABLE_SIZE, sizeof size, &size),
                 SYMBOL_KIND);
    assert_error(olLaunchKernel(queue, device, table, nullptr, 0, &one_thread_a_word), SYMBOL_KIND);
    assert_error(olCalculateOptimalOccupancy(device, table, 0, &size), SYMBOL_KIND);
    size = 0;
    assert_success(olCalculateOptimalOccupancy(device, kernel, 1024, &size));
    assert_true(size > 0);
}

static void bad_launches_are_refused(void **) {
    ol_queue_handle_t on_host = nullptr;
    ol_symbol_handle_t kernel = find("fail", OL_SYMBOL_KIND_KERNEL);
    ol_kernel_launch_size_args_t no_groups = {2, {1, 0, 1}, {1, 1, 1}, 0};
    assert_success(olCreateQueue(host, &on_host));
    assert_error(launch(on_host, "fail", nullptr, 0), INVALID_DEVICE);
    assert_error(olLaunchKernel(nullptr, host, kernel, nullptr, 0, &one_thread_a_word), INVALID_DEVICE);
    assert_error(olLaunchKernel(queue, device, kernel, nullptr, 0, &no_groups), INVALID_SIZE);
    assert_error(launch(queue, "write_table", nullptr, 1), INVALID_ARGUMENT);
    assert_error(launch(queue, "read_table", "short", 5), INVALID_ARGUMENT);
    assert_success(olSyncQueue(queue));
}

static void a_kernels_fault_is_reported_once(void **) {
    assert_success(launch(queue, "fail", nullptr, 0));
    ol_result_t fault = olSyncQueue(queue);
    assert_error(fault, BACKEND_FAILURE);
    assert_non_null(strstr(fault->Details, "failed on purpose"));
    assert_success(olSyncQueue(queue));
    assert_error(launch(nullptr, "fail", nullptr, 0), BACKEND_FAILURE);
    assert_success(launch(nullptr, "write_table", "", 1));
}

static void *hear_fault_and_destroy(void *) {
    assert_error(olSyncQueue(queue), BACKEND_FAILURE);
    assert_success(olDestroyQueue(queue));
    return nullptr;
}

static void a_new_queue_inherits_no_fault(void **) {
    pthread_t other;
    assert_success(launch(queue, "fail", nullptr, 0));
    assert_int_equal(pthread_create(&other, nullptr, hear_fault_and_destroy, nullptr), 0);
    pthread_join(other, nullptr);
    assert_success(olCreateQueue(device, &queue));
    assert_success(olSyncQueue(queue));
}

static void a_fault_in_a_destroyed_queue_is_not_lost(void **state) {
    sem_t gate;
    ol_event_handle_t event = nullptr;
    block_queue(queue, &gate);
    assert_success(launch(queue, "fail", nullptr, 0));
    assert_success(olCreateEvent(queue, &event));
    assert_success(olDestroyQueue(queue));
    sem_post(&gate);
    assert_error(olSyncEvent(event), BACKEND_FAILURE);
    assert_success(launch(nullptr, "write_table", "", 1));
    assert_error(olShutDown(), BACKEND_FAILURE);
    fixture_open(state);
}

static void a_destroyed_program_takes_its_symbols_along(void **) {
    size_t size = 0;
    ol_symbol_handle_t kernel = find("fail", OL_SYMBOL_KIND_KERNEL);
    assert_success(olDestroyProgram(program));
    assert_error(olLaunchKernel(queue, device, kernel, nullptr, 0, &one_thread_a_word), INVALID_ARGUMENT);
    assert_error(olGetSymbolInfoSize(kernel, OL_SYMBOL_INFO_KIND, &size), INVALID_ARGUMENT);
    assert_error(olGetSymbol(program, "fail", OL_SYMBOL_KIND_KERNEL, &kernel), INVALID_ARGUMENT);
    assert_error(olDestroyProgram(program), INVALID_ARGUMENT);
}

static void only_a_whole_image_for_the_device_is_valid(void **) {
    const struct {
        const char *bytes;
        size_t size;
    } invalid[] = {{image, 0}, {image, 100}, {"no image", 8}, {"BC\xC0\xDE", 4}};
    for (size_t index = 0; index < sizeof invalid / sizeof *invalid; index++) {
        bool is_valid = false;
        assert_success(olIsValidBinary(device, image, image_size, &is_valid));
        assert_true(is_valid);
        assert_success(olIsValidBinary(device, invalid[index].bytes, invalid[index].size, &is_valid));
        assert_false(is_valid);
        assert_error(olCreateProgram(device, invalid[index].bytes, invalid[index].size, &program),
                     INVALID_BINARY);
    }
}

#define PROGRAM_TEST(test) cmocka_unit_test_setup_teardown(test, load_program, fixture_close)

int main() {
    setenv("MEMYARD_OFFLOAD_DEVICES", "cpu", 1);
    const struct CMUnitTest tests[] = {
        PROGRAM_TEST(data_makes_a_round_trip_through_a_global),
        PROGRAM_TEST(a_kernel_reads_what_was_copied_to_a_global),
        PROGRAM_TEST(what_a_kernel_wrote_to_a_global_is_copied_out),
        PROGRAM_TEST(work_on_a_global_ends_with_it),
        PROGRAM_TEST(symbols_have_one_handle_and_one_kind),
        PROGRAM_TEST(bad_launches_are_refused),
        PROGRAM_TEST(a_kernels_fault_is_reported_once),
        PROGRAM_TEST(a_new_queue_inherits_no_fault),
        PROGRAM_TEST(a_fault_in_a_destroyed_queue_is_not_lost),
        PROGRAM_TEST(a_destroyed_program_takes_its_symbols_along),
        PROGRAM_TEST(only_a_whole_image_for_the_device_is_valid),
    };
    return cmocka_run_group_tests(tests, read_image, nullptr);
}
