// Makes a yard_problem of the arguments that memyard/_plan.py has packed.
#include "problem.h"

#define PROBLEM_CAPSULE "memyard.problem"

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

int to_problem(PyObject *capsule, const yard_problem **out) {
    const owned_problem *problem = PyCapsule_GetPointer(capsule, PROBLEM_CAPSULE);
    *out = problem == nullptr ? nullptr : &problem->fields;
    return problem != nullptr;
}

bool read_column(PyObject *bytes, const char *name, size_t count, size_t width, void *column) {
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
    for (size_t i = 0; i < Py_ARRAY_LENGTH(wanted); i++) {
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

PyObject *make_problem(PyObject *, PyObject *arguments) {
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
