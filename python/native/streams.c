// Asks the driver about streams that cannot be adopted, because their owner may destroy them at any time.
#include "streams.h"

#include <dlfcn.h>
#include <pthread.h>

constexpr unsigned EVENT_WITHOUT_TIMING = 2;

static struct {
    int (*push_context)(void *context);
    int (*pop_context)(void **out);
    int (*wait_for_context)();
    int (*wait_for_stream)(void *stream);
    int (*context_of)(void *stream, void **out);
    int (*create_event)(void **out, unsigned flags);
    int (*record_event)(void *event, void *stream);
    int (*await_event)(void *stream, void *event, unsigned flags);
    int (*destroy_event)(void *event);
    int (*describe)(int result, const char **out);
} driver;

// There is a CUDA device, so its backend has loaded the driver for good.
static void find_driver() {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    driver.push_context = dlsym(library, "cuCtxPushCurrent_v2");
    driver.pop_context = dlsym(library, "cuCtxPopCurrent_v2");
    driver.wait_for_context = dlsym(library, "cuCtxSynchronize");
    driver.wait_for_stream = dlsym(library, "cuStreamSynchronize");
    driver.context_of = dlsym(library, "cuStreamGetCtx");
    driver.create_event = dlsym(library, "cuEventCreate");
    driver.record_event = dlsym(library, "cuEventRecord");
    driver.await_event = dlsym(library, "cuStreamWaitEvent");
    driver.destroy_event = dlsym(library, "cuEventDestroy_v2");
    driver.describe = dlsym(library, "cuGetErrorString");
}

static yard_status check(const yard_device *device, int result) {
    if (result == 0) {
        return YARD_OK;
    }
    const char *reason = nullptr;
    driver.describe(result, &reason);
    return yard_fail(YARD_DEVICE_ERROR, "%s: cannot follow another library's work: %s",
                     yard_device_describe(device)->id, reason == nullptr ? "unknown error" : reason);
}

static yard_status enter(yard_device *device) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    void *context;
    YARD_TRY(yard_device_native(device, &context));
    pthread_once(&once, find_driver);
    return check(device, driver.push_context(context));
}

static yard_status leave(const yard_device *device, int result) {
    void *context;
    driver.pop_context(&context);
    return check(device, result);
}

yard_status stream_wait(yard_device *device, void *stream) {
    YARD_TRY(enter(device));
    return leave(device, driver.wait_for_stream(stream));
}

yard_status streams_wait_for_all(yard_device *device) {
    YARD_TRY(enter(device));
    return leave(device, driver.wait_for_context());
}

// CuPy's current stream may be on another device than the array.
static int create_event_for(void *stream, void **out) {
    void *context;
    int result = driver.context_of(stream, &context);
    result = result == 0 ? driver.push_context(context) : result;
    if (result == 0) {
        result = driver.create_event(out, EVENT_WITHOUT_TIMING);
        driver.pop_context(&context);
    }
    return result;
}

static int order_streams(void *earlier, void *later) {
    void *event;
    int result = create_event_for(earlier, &event);
    if (result == 0) {
        result = driver.record_event(event, earlier);
        result = result == 0 ? driver.await_event(later, event, 0) : result;
        driver.destroy_event(event);
    }
    return result;
}

yard_status stream_hand_over(void *stream, yard_queue *queue) {
    yard_device *device = yard_queue_device(queue);
    void *own;
    YARD_TRY(yard_queue_native(queue, &own));
    YARD_TRY(enter(device));
    return leave(device, order_streams(stream, own));
}
