// Runs a queue's host functions, each between a marker and a user event, and flushes the queue in batches.
#include "attendant.h"

#include <time.h>

/// Long enough that waking the thread is under 1% of a burst of launches.
constexpr long FLUSH_DELAY_NANOSECONDS = 500000;
constexpr long NANOSECONDS_PER_SECOND = 1000000000;

struct host_call {
    host_call *next;
    void (*function)(void *context);
    void *context;
    cl_event reached; ///< Completes after the work before the call.
    cl_event gate;    ///< Holds back the work after it.
};

static void call_destroy(attendant *self, host_call *call) {
    if (call->reached != nullptr) {
        clReleaseEvent(call->reached);
    }
    if (call->gate != nullptr) {
        clSetUserEventStatus(call->gate, CL_COMPLETE);
        clReleaseEvent(call->gate);
    }
    spares_give(&self->spare_calls, call);
}

void attendant_flush(attendant *self) {
    // A serial driver would spin at a closed gate. The last call flushes when it returns.
    if (!self->device->traits.is_serial || self->calls_done == self->calls_queued) {
        // If this fails the commands stay queued, and the next wait runs them or says why it cannot.
        clFlush(self->queue);
    }
}

void attendant_flush_soon(attendant *self) {
    if (!self->is_flush_due) {
        self->is_flush_due = true;
        pthread_mutex_lock(&self->guard);
        pthread_cond_signal(&self->has_work);
        pthread_mutex_unlock(&self->guard);
    }
}

static void wait_for_turn(attendant *self, host_call *call) {
    DRIVER_SECTION(self->device);
    // The function runs even after a failure, which the queue's next wait reports.
    driver_event_state(call->reached, true);
}

static void end_call(attendant *self, host_call *call) {
    DRIVER_SECTION(self->device);
    call_destroy(self, call);
    pthread_mutex_lock(&self->guard);
    self->calls_done++;
    pthread_cond_broadcast(&self->call_ended);
    pthread_mutex_unlock(&self->guard);
    attendant_flush(self);
}

/// Entered and left with the guard held, as is the next function.
static void run_first_call(attendant *self) {
    host_call *call = self->first_call;
    self->first_call = call->next;
    pthread_mutex_unlock(&self->guard);
    wait_for_turn(self, call);
    call->function(call->context);
    end_call(self, call);
    pthread_mutex_lock(&self->guard);
}

static void flush_after_delay(attendant *self) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_nsec += FLUSH_DELAY_NANOSECONDS;
    deadline.tv_sec += deadline.tv_nsec / NANOSECONDS_PER_SECOND;
    deadline.tv_nsec %= NANOSECONDS_PER_SECOND;
    pthread_cond_clockwait(&self->has_work, &self->guard, CLOCK_MONOTONIC, &deadline);
    pthread_mutex_unlock(&self->guard);
    self->is_flush_due = false;
    clFlush(self->queue);
    pthread_mutex_lock(&self->guard);
}

static void *attend(void *context) {
    attendant *self = context;
    pthread_mutex_lock(&self->guard);
    while (self->first_call != nullptr || !self->is_stopping) {
        if (self->first_call != nullptr) {
            run_first_call(self);
        } else if (self->is_flush_due) {
            flush_after_delay(self);
        } else {
            pthread_cond_wait(&self->has_work, &self->guard);
        }
    }
    pthread_mutex_unlock(&self->guard);
    return nullptr;
}

yard_status attendant_start(attendant *self, yard_backend_device *device, cl_command_queue queue) {
    self->device = device;
    self->queue = queue;
    spares_init(&self->spare_calls);
    pthread_mutex_init(&self->guard, nullptr);
    pthread_cond_init(&self->has_work, nullptr);
    pthread_cond_init(&self->call_ended, nullptr);

    if (!device->host->start_thread(&self->thread, attend, self)) {
        attendant_destroy(self);
        return device->host->fail(YARD_SYSTEM_ERROR, "cannot start the queue's thread");
    }
    return YARD_OK;
}

void attendant_stop(attendant *self) {
    pthread_mutex_lock(&self->guard);
    self->is_stopping = true;
    pthread_cond_signal(&self->has_work);
    pthread_mutex_unlock(&self->guard);
    pthread_join(self->thread, nullptr);
}

void attendant_destroy(attendant *self) {
    pthread_cond_destroy(&self->call_ended);
    pthread_cond_destroy(&self->has_work);
    pthread_mutex_destroy(&self->guard);
    spares_destroy(&self->spare_calls);
}

static cl_int enqueue_gap(attendant *self, host_call *call) {
    cl_int error;
    call->gate = clCreateUserEvent(self->device->context, &error);
    if (error == CL_SUCCESS) {
        error = clEnqueueMarkerWithWaitList(self->queue, 0, nullptr, &call->reached);
    }
    return error == CL_SUCCESS ? clEnqueueBarrierWithWaitList(self->queue, 1, &call->gate, nullptr) : error;
}

yard_status attendant_call(attendant *self, void (*function)(void *context), void *context) {
    host_call *call = spares_take(&self->spare_calls, sizeof *call);
    if (call == nullptr) {
        return driver_fail(self->device->host, CL_OUT_OF_HOST_MEMORY, "queue a host function");
    }
    *call = (host_call){.function = function, .context = context};
    cl_int error = enqueue_gap(self, call);
    if (error != CL_SUCCESS) {
        call_destroy(self, call);
        return driver_fail(self->device->host, error, "queue a host function");
    }
    pthread_mutex_lock(&self->guard);
    *(self->first_call == nullptr ? &self->first_call : &self->last_call->next) = call;
    self->last_call = call;
    self->calls_queued++;
    pthread_cond_signal(&self->has_work);
    pthread_mutex_unlock(&self->guard);
    return YARD_OK;
}

bool attendant_wait(attendant *self, uint64_t count, bool block) {
    if (block && self->calls_done < count) {
        pthread_mutex_lock(&self->guard);
        while (self->calls_done < count) {
            pthread_cond_wait(&self->call_ended, &self->guard);
        }
        pthread_mutex_unlock(&self->guard);
    }
    return self->calls_done >= count;
}
