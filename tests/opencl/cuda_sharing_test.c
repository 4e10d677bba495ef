// Imports what CUDA exports into NVIDIA's OpenCL. It is skipped without both.
#include <unistd.h>

#include "opencl/fixture.h"

constexpr int SIZE = 2 << 20;

static fixture cuda, opencl;

static void cuda_and_opencl_see_each_others_writes(void **) {
    yard_pool *pool;
    yard_span exported, imported;
    yard_external external;
    assert_ok(yard_device_pool(cuda.device, YARD_MEMORY_DEVICE, &pool));
    assert_ok(yard_pool_alloc(pool, nullptr, SIZE, &(yard_alloc_options){.flags = YARD_ALLOC_EXPORTABLE},
                              &exported));
    assert_ok(yard_export(exported, YARD_SOURCE_DESCRIPTOR, &external));
    assert_ok(yard_import(opencl.device, &external, &imported));
    assert_int_equal(close(external.descriptor), 0);

    for (uint32_t first = 0; first < 300; first += 100) {
        assert_ok(yard_copy_now(cuda.device, exported, fixture_counting(&cuda, SIZE, first)));
        assert_span_counts_from(&opencl, imported, first);
        assert_ok(fixture_add(&opencl, opencl.queue, imported, 7));
        assert_ok(yard_queue_wait(opencl.queue));
        assert_span_counts_from(&cuda, exported, first + 7);
    }
    assert_ok(yard_free(opencl.queue, imported));
    assert_ok(yard_free(cuda.queue, exported));
}

/// Gives `self` the first device of `backend` that NVIDIA made.
static bool use_nvidia(fixture *self, yard_runtime *runtime, const char *backend) {
    for (size_t i = 0; i < yard_device_count(runtime); i++) {
        yard_device *device = yard_device_at(runtime, i);
        const yard_device_info *info = yard_device_describe(device);
        if (strcmp(info->backend, backend) == 0 && strstr(info->vendor, "NVIDIA") != nullptr) {
            *self = (fixture){runtime, device, info, nullptr, nullptr};
            return yard_queue_create(device, &self->queue) == YARD_OK;
        }
    }
    return false;
}

int main() {
    yard_runtime *runtime = nullptr;
    if (yard_runtime_open(nullptr, &runtime) != YARD_OK || !use_nvidia(&cuda, runtime, "cuda") ||
        !use_nvidia(&opencl, runtime, "opencl")) {
        yard_runtime_close(runtime);
        return TEST_SKIPPED;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(cuda_and_opencl_see_each_others_writes)};
    int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
    fixture_close(&opencl);
    return failures;
}
