// The planner. Columns arrive as bytes, which no thread or callback can change while it runs.
#include "native.h"

#include <time.h>

#define PROBLEM_CAPSULE "memyard.problem"
#define PLAN_CAPSULE "memyard.plan"

// Taking the GIL from a busy thread costs its switch interval of 5 ms, so not every poll may do it.
constexpr double SECONDS_BETWEEN_POLLS = 0.05;

typedef struct owned_problem {
    yard_problem fields;
    PyObject *arguments; ///< A tuple, which owns all that the fields point into.
    const char **names;
    yard_plan_memory memories[YARD_PLAN_MAX_MEMORIES];
} owned_problem;

static void problem_free(owned_problem *problem) {
    Py_XDECREF(problem->arguments);
    PyMem_Free((void *)problem->names);
    PyMem_Free(problem);
}

static void delete_problem(PyObject *capsule) {
    problem_free(PyCapsule_GetPointer(capsule, PROBLEM_CAPSULE));
}

static int to_problem(PyObject *capsule, const yard_problem **out) {
    const owned_problem *problem = PyCapsule_GetPointer(capsule, PROBLEM_CAPSULE);
    *out = problem == nullptr ? nullptr : &problem->fields;
    return problem != nullptr;
}

// Leaves the column null if `bytes` is None.
static bool read_column(PyObject *bytes, const char *name, size_t count, size_t width, void *column) {
    if (bytes == nullptr || bytes == Py_None) {
        return true;
    }
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(bytes, &data, &size) < 0) {
        return false;
    }
    if ((size_t)size != count * width) {
        return refuse(PyExc_ValueError, "%s has %zu values, but there are %zu buffers", name,
                      (size_t)size / width, count);
    }
    memcpy(column, &data, sizeof data);
    return true;
}

static bool read_columns(yard_problem *fields, PyObject *columns) {
    const struct {
        const char *name;
        size_t width;
        void *column;
    } wanted[] = {
        {"lower", 8, &fields->lower},
        {"upper", 8, &fields->upper},
        {"size", 8, &fields->size},
        {"alignment", 8, &fields->alignment},
        {"fixed_offset", 8, &fields->fixed_offset},
        {"hint", 8, &fields->hint},
        {"parent", 4, &fields->parent},
        {"parent_offset", 8, &fields->parent_offset},
        {"memory", 4, &fields->memory},
        {"weight", 8, &fields->weight},
    };
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
        PyObject *bytes = PyTuple_GetItem(columns, (Py_ssize_t)i);
        if (bytes == nullptr ||
            !read_column(bytes, wanted[i].name, fields->count, wanted[i].width, wanted[i].column)) {
            return false;
        }
    }
    return true;
}

static bool read_names(owned_problem *problem, PyObject *names) {
    if (!PyTuple_Check(names)) {
        return true;
    }
    size_t count = (size_t)PyTuple_Size(names);
    if (count != problem->fields.count) {
        return refuse(PyExc_ValueError, "names has %zu values, but there are %zu buffers", count,
                      problem->fields.count);
    }
    problem->fields.name = problem->names = PyMem_Calloc(count, sizeof *problem->names);
    bool is_valid = problem->names != nullptr || PyErr_NoMemory();
    for (size_t i = 0; is_valid && i < count; i++) {
        is_valid = PyArg_Parse(PyTuple_GetItem(names, (Py_ssize_t)i), "s", &problem->names[i]);
    }
    return is_valid;
}

static bool read_memories(owned_problem *problem, PyObject *memories) {
    size_t count = (size_t)PyTuple_Size(memories);
    if (count > YARD_PLAN_MAX_MEMORIES) {
        return refuse(PyExc_ValueError, "a plan has at most %d memories, not %zu", YARD_PLAN_MAX_MEMORIES,
                      count);
    }
    for (size_t i = 0; i < count; i++) {
        yard_plan_memory *memory = &problem->memories[i];
        if (!PyArg_ParseTuple(PyTuple_GetItem(memories, (Py_ssize_t)i), "sO&O&", &memory->name, to_uint64,
                              &memory->capacity, to_uint64, &memory->cost)) {
            return false;
        }
    }
    problem->fields.memories = count == 0 ? nullptr : problem->memories;
    problem->fields.memory_count = count;
    return true;
}

static bool read_problem(owned_problem *problem, PyObject *arguments) {
    yard_problem *fields = &problem->fields;
    PyObject *columns, *names, *gaps, *memories;
    int bins;
    if (!PyArg_ParseTuple(arguments, "O&O!OSO!O&O&O&p", to_size, &fields->count, &PyTuple_Type, &columns,
                          &names, &gaps, &PyTuple_Type, &memories, to_uint64, &fields->capacity, to_uint64,
                          &fields->min_alignment, to_uint64, &fields->max_arena_size, &bins)) {
        return false;
    }
    fields->bins = bins;
    fields->gaps = (const yard_gap *)PyBytes_AsString(gaps);
    fields->gap_count = (size_t)PyBytes_Size(gaps) / sizeof(yard_gap);
    return read_columns(fields, columns) && read_names(problem, names) && read_memories(problem, memories);
}

static PyObject *make_problem(PyObject *, PyObject *arguments) {
    owned_problem *problem = PyMem_Calloc(1, sizeof *problem);
    if (problem == nullptr) {
        return PyErr_NoMemory();
    }
    problem->arguments = Py_NewRef(arguments);
    PyObject *capsule =
        read_problem(problem, arguments) ? PyCapsule_New(problem, PROBLEM_CAPSULE, delete_problem) : nullptr;
    if (capsule == nullptr) {
        problem_free(problem);
    }
    return capsule;
}

// A plan's capsule has its problem's capsule as context.
static void delete_plan(PyObject *capsule) {
    yard_plan_destroy(PyCapsule_GetPointer(capsule, PLAN_CAPSULE));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static PyObject *bytes_of(const void *values, size_t count, size_t width) {
    return PyBytes_FromStringAndSize(values, (Py_ssize_t)(count * width));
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
