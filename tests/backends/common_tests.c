// What the tables of the CPU and CUDA backends must both do.
#include <semaphore.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "rig.h"

/// Unlike cmocka's, this does not print megabytes when it fails.
static void assert_same(const unsigned char *actual, const unsigned char *expected, size_t size) {
    if (memcmp(actual, expected, size) != 0) {
        size_t at = 0;
        while (actual[at] == expected[at]) {
            at++;
        }
        fail_msg("byte %zu of %zu is %u, not %u", at, size, actual[at], expected[at]);
    }
}

static void assert_device_holds(const void *pointer, const unsigned char *expected, size_t size) {
    unsigned char *actual = malloc(size);
    rig_read(actual, pointer, size);
    assert_same(actual, expected, size);
    free(actual);
}

static void check_scatter(size_t largest, size_t alignment, bool up, uint64_t seed) {
    enum {
        EXTENT = RIG_BYTES / 16,
        MOST_MOVES = 1001
    };
    unsigned char *host = rig.on_host.pointer, *device = rig.on_device.pointer;
    unsigned char *source = rig_noise(EXTENT, seed), *expected = rig_noise(EXTENT, ~seed);
    memcpy(host, up ? source : expected, EXTENT);
    rig_write(device, up ? expected : source, EXTENT);

    yard_backend_move *moves = (void *)(host + EXTENT);
    size_t count = 0;
    for (size_t to = 0; to + largest <= EXTENT && count < MOST_MOVES; count++) {
        size_t size = count == 1 ? largest : random_below(&seed, largest + 1);
        size_t from = random_below(&seed, (EXTENT - largest) / alignment) * alignment;
        moves[count] = (yard_backend_move){(uintptr_t)(up ? device : host) + to,
                                           (uintptr_t)(up ? host : device) + from, size};
        memcpy(expected + to, source + from, size);
        to += (size / alignment + 1) * alignment;
    }
    assert_ok(rig.table->transfers->scatter(rig.queue, moves, count));
    assert_ok(rig.table->queue_wait(rig.queue, true));
    if (up) {
        assert_device_holds(device, expected, EXTENT);
    } else {
        assert_same(host, expected, EXTENT);
    }
    free(source);
    free(expected);
}

static void scatter_moves_any_size_at_any_alignment_and_nothing_else(void **) {
    const size_t sizes[] = {1, 17, 64, 130, 1000, 5000, 65536};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        for (size_t alignment = 1; alignment <= 16; alignment *= 4) {
            check_scatter(sizes[i], alignment, true, i);
            check_scatter(sizes[i], alignment, false, i + 100);
        }
    }
}

static void check_fill(size_t pattern_size, size_t offset, size_t repeats) {
    size_t size = pattern_size * repeats, extent = offset + size + 64;
    unsigned char *pattern = rig_noise(pattern_size, offset), *expected = rig_noise(extent, repeats);
    char *device = rig.on_device.pointer;
    rig_write(device, expected, extent);
    for (size_t i = 0; i < repeats; i++) {
        memcpy(expected + offset + i * pattern_size, pattern, pattern_size);
    }
    assert_ok(rig.table->transfers->fill(rig.queue, rig_address(device + offset, YARD_MEMORY_DEVICE), size,
                                         pattern, pattern_size));
    free(pattern);
    assert_device_holds(device, expected, extent);
    free(expected);
}

static void fill_repeats_a_pattern_from_any_address_and_stops_at_the_end(void **) {
    const size_t sizes[] = {1, 2, 3, 4, 8, 12, 16, 17, 63, 1024}, offsets[] = {0, 1, 6, 12, 15};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        for (size_t j = 0; j < sizeof offsets / sizeof *offsets; j++) {
            check_fill(sizes[i], offsets[j], 1);
            check_fill(sizes[i], offsets[j], 7);
            check_fill(sizes[i], offsets[j], 301);
        }
    }
    check_fill(17, 5, (RIG_BYTES - 100) / 17);
}

static void rows_are_copied_between_pitches(void **) {
    yard_backend_rows rows = {.width = 777, .rows = 1500, .to_pitch = 1001, .from_pitch = 800};
    size_t extent = rows.rows * rows.to_pitch;
    unsigned char *source = rig_noise(extent, 1), *expected = rig_noise(extent, 2);
    memcpy(rig.on_host.pointer, source, extent);
    rig_write(rig.on_device.pointer, expected, extent);
    for (size_t row = 0; row < rows.rows; row++) {
        memcpy(expected + row * rows.to_pitch, source + row * rows.from_pitch, rows.width);
    }
    assert_ok(rig.table->transfers->copy_rows(rig.queue,
                                              rig_address(rig.on_device.pointer, YARD_MEMORY_DEVICE),
                                              rig_address(rig.on_host.pointer, YARD_MEMORY_HOST), &rows));
    assert_device_holds(rig.on_device.pointer, expected, extent);
    free(source);
    free(expected);
}

static void a_page_shows_the_same_bytes_at_two_addresses(void **) {
    const yard_backend_pages *table = rig.table->pages;
    size_t size = table->granule(rig.device);
    uint64_t pages[2];
    void *reserved = nullptr;
    assert_ok(table->reserve(rig.device, 3 * size, &reserved));
    assert_ok(table->create(rig.device, size, &pages[0]));
    assert_ok(table->create(rig.device, size, &pages[1]));
    char *start = reserved;
    assert_ok(table->map(rig.device, start, pages, 2, size));
    assert_ok(table->map(rig.device, start + 2 * size, &pages[1], 1, size));

    unsigned char *bytes = rig_noise(2 * size, 3);
    rig_write(start, bytes, 2 * size);
    assert_device_holds(start + 2 * size, bytes + size, size);
    table->unmap(rig.device, start + 2 * size, size);
    assert_ok(table->map(rig.device, start + 2 * size, &pages[0], 1, size));
    assert_device_holds(start + 2 * size, bytes, size);

    free(bytes);
    for (size_t i = 0; i < 3; i++) {
        table->unmap(rig.device, start + i * size, size);
    }
    table->destroy(rig.device, pages[0], size);
    table->destroy(rig.device, pages[1], size);
    table->unreserve(rig.device, reserved, 3 * size);
}

/// It gives up in the end, so that a backend that holds up the other queue fails and does not hang.
static void wait_for_release(void *release) {
    sem_timedwait(release, &(struct timespec){.tv_sec = time(nullptr) + 10});
    *(char *)rig.on_host.pointer = 42;
}

static void count_call(void *count) {
    ++*(int *)count;
}

static void a_blocking_call_holds_its_own_queue_and_no_other(void **) {
    sem_t release;
    sem_init(&release, 0, 0);
    *(char *)rig.on_host.pointer = 0;
    yard_backend_queue *held = nullptr;
    yard_backend_event *after = nullptr;
    int count = 0, held_count = 0;
    assert_ok(rig.table->queue_create(rig.device, &held));
    assert_ok(rig.table->call(held, wait_for_release, &release, true));
    assert_ok(rig.table->call(held, count_call, &held_count, true));
    assert_ok(rig.table->copy(held, rig_address(rig.on_device.pointer, YARD_MEMORY_DEVICE),
                              rig_address(rig.on_host.pointer, YARD_MEMORY_HOST), 1));
    assert_ok(rig.table->event_record(held, false, &after));

    assert_ok(rig.table->call(rig.queue, count_call, &count, false));
    assert_ok(rig.table->call(rig.queue, count_call, &count, true));
    assert_ok(rig.table->queue_wait(rig.queue, true));
    yard_status queue_status = rig.table->queue_wait(held, false),
                event_status = rig.table->event_wait(after, false);
    assert_ok(rig.table->queue_await(rig.queue, after));
    sem_post(&release);

    assert_device_holds(rig.on_device.pointer, (const unsigned char[]){42}, 1);
    assert_int_equal(count, 2);
    assert_int_equal(held_count, 1);
    assert_int_equal(queue_status, YARD_NOT_READY);
    assert_int_equal(event_status, YARD_NOT_READY);
    rig.table->queue_destroy(held);
    assert_ok(rig.table->event_wait(after, false));
    rig.table->event_destroy(after);
    sem_destroy(&release);
}

static void part_of_an_export_is_imported_in_place(void **) {
    const yard_backend_sharing *table = rig.table->sharing;
    yard_backend_memory exported, imported;
    yard_external external = {.source = YARD_SOURCE_DESCRIPTOR, .offset = 5000, .size = 100};
    size_t offset = 0;
    assert_ok(table->allocate_exportable(rig.device, 7 << 20, 16 << 20, &exported));
    assert_int_equal((uintptr_t)exported.pointer % (16 << 20), 0);
    assert_ok(table->export_descriptor(rig.device, exported.handle, &external.descriptor));
    assert_ok(table->import(rig.device, &external, &imported, &offset));
    unsigned char *bytes = rig_noise(100, 4), zeros[100] = {};
    assert_device_holds((char *)imported.pointer + offset, zeros, 100);
    rig_write((char *)exported.pointer + 5000, bytes, 100);
    rig.table->release(rig.device, &exported);
    assert_device_holds((char *)imported.pointer + offset, bytes, 100);
    rig.table->release(rig.device, &imported);
    free(bytes);

    external.size = 9 << 20;
    assert_fails(table->import(rig.device, &external, &imported, &offset), YARD_OUT_OF_RANGE, "shorter");
    close(external.descriptor);
    assert_fails(table->import(rig.device, &external, &imported, &offset), YARD_INVALID_ARGUMENT,
                 "descriptor");
}

static yard_backend_memory import_host(void *pointer, size_t size) {
    yard_backend_memory memory;
    size_t offset = 1;
    yard_external external = {.source = YARD_SOURCE_HOST, .pointer = pointer, .size = size};
    assert_ok(rig.table->sharing->import(rig.device, &external, &memory, &offset));
    assert_ptr_equal((char *)memory.pointer + offset, pointer);
    return memory;
}

/// By a kernel too, which faults on CUDA unless the memory really is pinned.
static void assert_device_reads(const yard_backend_memory *imported) {
    assert_ok(rig.table->copy(rig.queue, rig_address(rig.on_device.pointer, YARD_MEMORY_DEVICE),
                              rig_address(imported->pointer, YARD_MEMORY_HOST), imported->size));
    assert_device_holds(rig.on_device.pointer, imported->pointer, imported->size);
    yard_backend_move *move = rig.on_host.pointer;
    *move = (yard_backend_move){(uintptr_t)rig.on_device.pointer + 1, (uintptr_t)imported->pointer,
                                imported->size};
    assert_ok(rig.table->transfers->scatter(rig.queue, move, 1));
    assert_device_holds((char *)rig.on_device.pointer + 1, imported->pointer, imported->size);
}

static void host_imports_may_overlap_and_share_pages(void **) {
    unsigned char *bytes = rig_noise(60000, 5);
    yard_backend_memory imports[] = {import_host(bytes + 10001, 10000), import_host(bytes + 20009, 50),
                                     import_host(bytes + 12000, 100), import_host(bytes + 3, 50000),
                                     import_host((char *)rig.on_host.pointer + 4099, 1000)};
    size_t count = sizeof imports / sizeof *imports;
    for (size_t first = 0; first < count; first++) {
        for (size_t i = first; i < count; i++) {
            assert_device_reads(&imports[i]);
        }
        rig_write(rig.on_device.pointer, bytes, 60000);
        assert_device_holds(rig.on_device.pointer, bytes, 60000);
        rig.table->release(rig.device, &imports[first]);
    }
    free(bytes);
}

static void a_memfd_is_imported_in_place(void **) {
    yard_external external = {.source = YARD_SOURCE_DESCRIPTOR, .offset = 4100, .size = 5};
    external.descriptor = memfd_create("test", 0);
    assert_int_equal(ftruncate(external.descriptor, 4105), 0);
    yard_backend_memory imported;
    size_t offset = 0;
    assert_ok(rig.table->sharing->import(rig.device, &external, &imported, &offset));
    assert_int_equal(pwrite(external.descriptor, "hello", 5, 4100), 5);
    assert_ok(rig.table->copy(rig.queue, rig_address(rig.on_device.pointer, YARD_MEMORY_DEVICE),
                              rig_address((char *)imported.pointer + offset, imported.kind), 5));
    assert_device_holds(rig.on_device.pointer, (const unsigned char *)"hello", 5);
    rig.table->release(rig.device, &imported);
    external.size = 6;
    assert_fails(rig.table->sharing->import(rig.device, &external, &imported, &offset), YARD_OUT_OF_RANGE,
                 "4105");
    close(external.descriptor);
}

static void more_memory_than_there_is_is_refused(void **) {
    yard_backend_memory memory;
    for (yard_memory_kind kind = YARD_MEMORY_DEVICE; kind <= YARD_MEMORY_MANAGED; kind++) {
        assert_fails(rig.table->allocate(rig.device, kind, SIZE_MAX, &memory), YARD_OUT_OF_MEMORY,
                     "cannot allocate");
        assert_fails(rig.table->allocate(rig.device, kind, SIZE_MAX >> 18, &memory), YARD_OUT_OF_MEMORY,
                     nullptr);
    }
}

int rig_run_common_tests() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scatter_moves_any_size_at_any_alignment_and_nothing_else),
        cmocka_unit_test(fill_repeats_a_pattern_from_any_address_and_stops_at_the_end),
        cmocka_unit_test(rows_are_copied_between_pitches),
        cmocka_unit_test(a_page_shows_the_same_bytes_at_two_addresses),
        cmocka_unit_test(a_blocking_call_holds_its_own_queue_and_no_other),
        cmocka_unit_test(part_of_an_export_is_imported_in_place),
        cmocka_unit_test(a_memfd_is_imported_in_place),
        cmocka_unit_test(more_memory_than_there_is_is_refused),
        cmocka_unit_test(host_imports_may_overlap_and_share_pages),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
