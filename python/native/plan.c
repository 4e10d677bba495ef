// Plans, checks and draws, without the GIL.
#include "problem.h"

#include <time.h>

#define PLAN_CAPSULE "memyard.plan"

// Taking the GIL from a busy thread costs its switch interval of 5 ms, so not every poll may do it.
constexpr double SECONDS_BETWEEN_POLLS = 0.05;

// A plan's capsule has its problem's capsule as context.
static void delete_plan(PyObject *capsule) {
    yard_plan_destroy(PyCapsule_GetPointer(capsule, PLAN_CAPSULE));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

// Writable, so that NumPy can use them as they are.
static PyObject *bytes_of(const void *values, size_t count, size_t width) {
    return PyByteArray_FromStringAndSize(values, (Py_ssize_t)(count * width));
}

static PyObject *describe_arenas(const yard_plan *plan) {
    PyObject *arenas = PyList_New(0);
    for (size_t i = 0; arenas != nullptr && i < plan->arena_count; i++) {
        const yard_plan_arena *arena = &plan->arenas[i];
        list_take(&arenas, Py_BuildValue("KKI", (unsigned long long)arena->size,
                                         (unsigned long long)arena->alignment, arena->memory));
    }
    return arenas;
}

static PyObject *describe_overload(const yard_overload *overload) {
    if (overload->count == 0) {
        Py_RETURN_NONE;
    }
    return Py_BuildValue("LKKiN", (long long)overload->time, (unsigned long long)overload->load,
                         (unsigned long long)overload->capacity, (int32_t)overload->memory,
                         bytes_of(overload->buffers, overload->count, sizeof *overload->buffers));
}

// Takes over the plan.
static PyObject *describe_plan(yard_plan *plan, PyObject *problem_capsule) {
    static const char *const verdicts[] = {
        [YARD_FITS] = "fits", [YARD_DOES_NOT_FIT] = "does not fit", [YARD_UNDECIDED] = "undecided"};
    PyObject *capsule = PyCapsule_New(plan, PLAN_CAPSULE, delete_plan);
    if (capsule == nullptr) {
        yard_plan_destroy(plan);
        return nullptr;
    }
    PyCapsule_SetContext(capsule, Py_NewRef(problem_capsule));
    typedef unsigned long long count;
    const yard_placement *placement = &plan->placement;
    return Py_BuildValue("{sN sN sN sN sN sN sK sK sK sK sN sN ss}", "handle", capsule, "offset",
                         bytes_of(placement->offset, plan->count, sizeof *placement->offset), "arena",
                         bytes_of(placement->arena, plan->count, sizeof *placement->arena), "memory",
                         bytes_of(placement->memory, plan->count, sizeof *placement->memory), "arenas",
                         describe_arenas(plan), "overload", describe_overload(&plan->overload), "arena_size",
                         (count)plan->arena_size, "lower_bound", (count)plan->lower_bound, "max_load",
                         (count)plan->max_load, "cost", (count)plan->cost, "optimal",
                         PyBool_FromLong(plan->optimal), "cancelled", PyBool_FromLong(plan->cancelled),
                         "verdict", verdicts[plan->verdict]);
}

/// The planner's callbacks, which take the GIL back for a moment. Once one has raised, none is called again.
typedef struct plan_callbacks {
    PyObject *progress, *cancel, *place;
    PyThreadState *thread;
    double next_poll;
    bool has_raised, should_stop;
} plan_callbacks;

static double seconds_now() {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void return_to_planner(plan_callbacks *callbacks, PyObject *result) {
    Py_XDECREF(result);
    callbacks->has_raised = PyErr_Occurred() != nullptr;
    callbacks->thread = PyEval_SaveThread();
}

static bool poll_for_stop(void *context) {
    plan_callbacks *callbacks = context;
    if (!callbacks->has_raised && !callbacks->should_stop && seconds_now() >= callbacks->next_poll) {
        PyEval_RestoreThread(callbacks->thread);
        bool asks = PyErr_CheckSignals() == 0 && callbacks->cancel != Py_None;
        PyObject *answer = asks ? PyObject_CallNoArgs(callbacks->cancel) : nullptr;
        callbacks->should_stop = answer != nullptr && PyObject_IsTrue(answer) > 0;
        return_to_planner(callbacks, answer);
        callbacks->next_poll = seconds_now() + SECONDS_BETWEEN_POLLS;
    }
    return callbacks->has_raised || callbacks->should_stop;
}

static void report_progress(void *context, const yard_plan_progress *progress) {
    plan_callbacks *callbacks = context;
    if (!callbacks->has_raised) {
        PyEval_RestoreThread(callbacks->thread);
        return_to_planner(callbacks, PyObject_CallFunction(
                                         callbacks->progress, "KKd", (unsigned long long)progress->arena_size,
                                         (unsigned long long)progress->lower_bound, progress->fraction));
    }
}

static yard_status place_by_callback(void *context, const yard_problem *problem,
                                     const yard_placement *placement) {
    plan_callbacks *callbacks = context;
    if (!callbacks->has_raised) {
        PyEval_RestoreThread(callbacks->thread);
        PyObject *bytes = PyObject_CallNoArgs(callbacks->place);
        const uint64_t *offsets = nullptr;
        if (read_column(bytes, "offsets", problem->count, sizeof *offsets, &offsets) && offsets != nullptr) {
            memcpy(placement->offset, offsets, problem->count * sizeof *offsets);
        }
        return_to_planner(callbacks, bytes);
    }
    return callbacks->has_raised ? yard_fail(YARD_CANCELLED, "the strategy raised an exception") : YARD_OK;
}

static int to_uint32(PyObject *object, uint32_t *out) {
    uint64_t value = 0;
    bool is_number = to_uint64(object, &value);
    *out = (uint32_t)value;
    return is_number && (value <= UINT32_MAX || refuse(PyExc_OverflowError, "%R is not below 2**32", object));
}

static int to_strategy(PyObject *object, yard_strategy *out) {
    const char *name;
    return PyArg_Parse(object, "s", &name) && (yard_strategy_from_name(name, out) == YARD_OK ||
                                               refuse(PyExc_ValueError, "%s", yard_error_message()));
}

static PyObject *plan(PyObject *, PyObject *arguments) {
    PyObject *capsule;
    const yard_problem *problem;
    plan_callbacks callbacks = {};
    yard_plan_options options = {.cancel = poll_for_stop, .context = &callbacks};
    if (!PyArg_ParseTuple(arguments, "OO&O&dO&OOO", &capsule, to_strategy, &options.strategy, to_uint32,
                          &options.effort, &options.time_limit, to_uint32, &options.threads,
                          &callbacks.progress, &callbacks.cancel, &callbacks.place) ||
        !to_problem(capsule, &problem)) {
        return nullptr;
    }
    options.progress = callbacks.progress == Py_None ? nullptr : report_progress;
    options.place = callbacks.place == Py_None ? nullptr : place_by_callback;

    yard_plan *made = nullptr;
    callbacks.thread = PyEval_SaveThread();
    yard_status status = yard_plan_create(problem, &options, &made);
    PyEval_RestoreThread(callbacks.thread);
    if (callbacks.has_raised) {
        yard_plan_destroy(made);
        return nullptr;
    }
    return succeeds(status) ? describe_plan(made, capsule) : nullptr;
}

static PyObject *check(PyObject *, PyObject *arguments) {
    PyObject *capsule, *offset, *arena, *memory;
    const yard_problem *problem;
    yard_placement placement = {};
    if (!PyArg_ParseTuple(arguments, "OSOO", &capsule, &offset, &arena, &memory) ||
        !to_problem(capsule, &problem) ||
        !read_column(offset, "offsets", problem->count, sizeof *placement.offset, &placement.offset) ||
        !read_column(arena, "arena_indices", problem->count, sizeof *placement.arena, &placement.arena) ||
        !read_column(memory, "memory_indices", problem->count, sizeof *placement.memory, &placement.memory)) {
        return nullptr;
    }
    yard_plan *checked;
    yard_status status;
    WITHOUT_GIL(status = yard_plan_check(problem, &placement, nullptr, &checked));
    return succeeds(status) ? describe_plan(checked, capsule) : nullptr;
}

static PyObject *lower_bound(PyObject *, PyObject *capsule) {
    const yard_problem *problem;
    if (!to_problem(capsule, &problem)) {
        return nullptr;
    }
    uint64_t bound;
    yard_status status;
    WITHOUT_GIL(status = yard_plan_lower_bound(problem, nullptr, &bound));
    return succeeds(status) ? PyLong_FromUnsignedLongLong(bound) : nullptr;
}

static yard_status write_text(void *stream, const char *text, size_t length) {
    return fwrite(text, 1, length, stream) == length
               ? YARD_OK
               : yard_fail(YARD_OUT_OF_MEMORY, "cannot hold the picture");
}

static PyObject *draw(PyObject *, PyObject *capsule) {
    const yard_plan *drawn = PyCapsule_GetPointer(capsule, PLAN_CAPSULE);
    const yard_problem *problem;
    if (drawn == nullptr || !to_problem(PyCapsule_GetContext(capsule), &problem)) {
        return nullptr;
    }
    char *text = nullptr;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (stream == nullptr) {
        return PyErr_NoMemory();
    }
    yard_status status;
    WITHOUT_GIL(status = yard_plan_draw(problem, drawn, write_text, stream));
    bool is_drawn = (fclose(stream) == 0 || PyErr_NoMemory()) && succeeds(status);
    PyObject *picture = is_drawn ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)length, "replace") : nullptr;
    free(text);
    return picture;
}

bool add_planner(PyObject *module) {
    static PyMethodDef functions[] = {
        {"problem", make_problem, METH_VARARGS, nullptr},
        {"plan", plan, METH_VARARGS, nullptr},
        {"check", check, METH_VARARGS, nullptr},
        {"lower_bound", lower_bound, METH_O, nullptr},
        {"draw", draw, METH_O, nullptr},
        {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
