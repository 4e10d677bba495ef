// What the tests of the Offload API share. They use its first device, which MEMYARD_OFFLOAD_DEVICES chooses.
#pragma once

#include <semaphore.h>

#include "OffloadAPI.h"
#include "support/test.h"

extern ol_device_handle_t device, host;
extern ol_queue_handle_t queue; ///< Of `device`.

/// Starts the library for one case, and stops it afterwards.
int fixture_open(void **state);
int fixture_close(void **state);

#define OFFLOAD_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_open, fixture_close)

void check_result(ol_result_t result, ol_errc_t expected, const char *file, int line);

#define assert_success(call) check_result((call), OL_ERRC_SUCCESS, __FILE__, __LINE__)
#define assert_error(call, code) check_result((call), OL_ERRC_##code, __FILE__, __LINE__)

/// The absolute path of `name` among the modules that these tests load. Valid until the next call.
const char *module_path(const char *name);

void *allocate(ol_device_handle_t on, ol_alloc_type_t type, size_t size);
void fill_randomly(void *bytes, size_t size, uint64_t seed);

/// Asserts that memory of `device` holds `expected`.
void assert_device_holds(const void *pointer, const void *expected, size_t size);

/// Holds up a queue with a host function until sem_post(gate). The gate must outlive that function.
void block_queue(ol_queue_handle_t blocked, sem_t *gate);
