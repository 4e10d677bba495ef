// Calls the driver on streams that cannot be adopted, because their owner may destroy them at any time.
#include "streams.h"

#include <dlfcn.h>
#include <pthread.h>

constexpr unsigned EVENT_WITHOUT_TIMING = 2;

static struct {
    int (*current_context)(void **out);
    int (*push_context)(void *context);
    int (*pop_context)(void **out);
    int (*wait_for_context)();
    int (*wait_for_stream)(void *stream);
    int (*copy)(void *to, const void *from, size_t size, void *stream);
    int (*capture_status)(void *stream, int *out);
    int (*context_of)(void *stream, void **out);
    int (*create_event)(void **out, unsigned flags);
    int (*record_event)(void *event, void *stream);
    int (*await_event)(void *stream, void *event, unsigned flags);
    int (*destroy_event)(void *event);
    int (*describe)(int result, const char **out);
} driver;
static pthread_once_t driver_once = PTHREAD_ONCE_INIT;

// There is a CUDA device, so its backend has loaded the driver for good.
static void find_driver() {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    driver.current_context = dlsym(library, "cuCtxGetCurrent");
    driver.push_context = dlsym(library, "cuCtxPushCurrent_v2");
    driver.pop_context = dlsym(library, "cuCtxPopCurrent_v2");
    driver.wait_for_context = dlsym(library, "cuCtxSynchronize");
    driver.wait_for_stream = dlsym(library, "cuStreamSynchronize");
    driver.copy = dlsym(library, "cuMemcpyAsync");
    driver.capture_status = dlsym(library, "cuStreamIsCapturing");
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
    return yard_fail(YARD_DEVICE_ERROR, "%s: cannot use another library's stream: %s",
                     yard_device_describe(device)->id, reason == nullptr ? "unknown error" : reason);
}

static yard_status enter(yard_device *device, bool *is_pushed) {
    void *context, *current = nullptr;
    YARD_TRY(yard_device_native(device, &context));
    pthread_once(&driver_once, find_driver);
    driver.current_context(&current);
    *is_pushed = current != context;
    return *is_pushed ? check(device, driver.push_context(context)) : YARD_OK;
}

static yard_status leave(const yard_device *device, bool is_pushed, int result) {
    if (is_pushed) {
        driver.pop_context(&(void *){});
    }
    return check(device, result);
}

yard_status stream_wait(yard_device *device, void *stream) {
    bool is_pushed;
    YARD_TRY(enter(device, &is_pushed));
    return leave(device, is_pushed, driver.wait_for_stream(stream));
}

yard_status streams_wait_for_all(yard_device *device) {
    bool is_pushed;
    YARD_TRY(enter(device, &is_pushed));
    return leave(device, is_pushed, driver.wait_for_context());
}

yard_status stream_copy_now(yard_device *device, void *stream, void *to, const void *from, size_t size) {
    bool is_pushed;
    YARD_TRY(enter(device, &is_pushed));
    int result = driver.copy(to, from, size, stream);
    return leave(device, is_pushed, result == 0 ? driver.wait_for_stream(stream) : result);
}

bool stream_may_be_capturing(void *stream) {
    int status = 0;
    pthread_once(&driver_once, find_driver);
    return driver.capture_status(stream, &status) != 0 || status != 0;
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
    bool is_pushed;
    YARD_TRY(enter(device, &is_pushed));
    return leave(device, is_pushed, order_streams(stream, own));
}
