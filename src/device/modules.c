// Finding backends: those linked into the program, and modules in the backend folders.
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "base/status.h"
#include "device/runtime.h"

#define MARK_ABSENT(entry, ...) snprintf((entry)->absence_reason, sizeof(entry)->absence_reason, __VA_ARGS__)

static const char module_suffix[] = ".so";

static bool has_required_functions(const yard_backend *table) {
    return table->name && table->start && table->stop && table->describe && table->device_open &&
           table->device_close && table->allocate && table->release && table->queue_create &&
           table->queue_destroy && table->queue_wait && table->queue_await && table->copy && table->call &&
           table->event_record && table->event_destroy && table->event_wait && table->event_elapsed;
}

static bool is_duplicate(const yard_runtime *runtime, const backend *entry) {
    for (const backend *earlier = runtime->backends.items; earlier < entry; earlier++) {
        if (earlier->table != nullptr && strcmp(earlier->name, entry->name) == 0) {
            return true;
        }
    }
    return strcmp(entry->name, yard_backend_cpu()->name) == 0;
}

/// Gives `entry` the table, or the reason why not. A linked backend gets its name from the table.
static void accept_table(const yard_runtime *runtime, backend *entry, const yard_backend *table) {
    if (table == nullptr) {
        MARK_ABSENT(entry, "it gave no table");
    } else if (table->major != YARD_BACKEND_MAJOR || table->minor > YARD_BACKEND_MINOR) {
        MARK_ABSENT(entry, "it was built for backend version %u.%u, and this library has %d.%d", table->major,
                    table->minor, YARD_BACKEND_MAJOR, YARD_BACKEND_MINOR);
    } else if (!has_required_functions(table)) {
        MARK_ABSENT(entry, "its table lacks a required function");
    } else if (entry->path != nullptr && strcmp(table->name, entry->name) != 0) {
        MARK_ABSENT(entry, "its file must be named after its table: %s%s", table->name, module_suffix);
    } else {
        if (entry->path == nullptr) {
            snprintf(entry->name, sizeof entry->name, "%s", table->name);
        }
        if (is_duplicate(runtime, entry)) {
            MARK_ABSENT(entry, "it is a duplicate: an earlier backend is named \"%s\"", entry->name);
        } else {
            entry->table = table;
        }
    }
}

static void open_module(const yard_runtime *runtime, backend *entry) {
    // Drivers leave threads and exit handlers behind, so their code has to stay loaded.
    entry->module = dlopen(entry->path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    void *symbol = entry->module == nullptr ? nullptr : dlsym(entry->module, "yard_backend_module");
    if (symbol == nullptr) {
        MARK_ABSENT(entry, "%s", dlerror());
        return;
    }
    typeof(&yard_backend_module) get_table;
    memcpy(&get_table, &symbol, sizeof get_table);
    accept_table(runtime, entry, get_table());
}

void module_load(yard_runtime *runtime, backend *wanted) {
    // Of several with one name the first that loads wins, so those before it have their turn first.
    for (backend *entry = runtime->backends.items; entry <= wanted; entry++) {
        bool is_untried = entry->table == nullptr && entry->absence_reason[0] == '\0';
        if (is_untried && strcmp(entry->name, wanted->name) == 0) {
            open_module(runtime, entry);
        }
    }
}

static yard_status add_module(yard_runtime *runtime, const char *folder, const char *file) {
    YARD_TRY(VECTOR_RESERVE(&runtime->backends, runtime->backends.count + 1));
    backend entry = {};
    if (asprintf(&entry.path, "%s/%s", folder, file) < 0) {
        return out_of_host_memory();
    }
    snprintf(entry.name, sizeof entry.name, "%.*s", (int)(strlen(file) - strlen(module_suffix)), file);
    runtime->backends.items[runtime->backends.count++] = entry;
    return YARD_OK;
}

static int is_module(const struct dirent *file) {
    const char *suffix = strrchr(file->d_name, '.');
    return suffix != nullptr && strcmp(suffix, module_suffix) == 0;
}

static yard_status add_folder(yard_runtime *runtime, const char *folder) {
    struct dirent **files;
    int count = scandir(folder, &files, is_module, versionsort);
    if (count < 0) {
        return errno == ENOMEM ? out_of_host_memory() : YARD_OK;
    }
    yard_status status = YARD_OK;
    for (int i = 0; i < count; i++) {
        if (status == YARD_OK) {
            status = add_module(runtime, folder, files[i]->d_name);
        }
        free(files[i]);
    }
    free(files);
    return status;
}

/// Relative folders are passed over: whoever controls the working folder must not get to run code.
static yard_status add_path(yard_runtime *runtime, const char *path) {
    while (path != nullptr && *path != '\0') {
        size_t length = strcspn(path, ":");
        if (*path == '/' && length < PATH_MAX) {
            char folder[PATH_MAX];
            snprintf(folder, sizeof folder, "%.*s", (int)length, path);
            YARD_TRY(add_folder(runtime, folder));
        }
        path += length + (path[length] == ':');
    }
    return YARD_OK;
}

static char own_folder[PATH_MAX + 32];

/// Runs at load time, because the loader may know us by a path from the working folder of that moment.
[[gnu::constructor]] static void find_own_folder() {
    Dl_info info;
    struct link_map *object;
    if (dladdr1(module_suffix, &info, (void **)&object, RTLD_DL_LINKMAP) == 0) {
        return;
    }
    bool is_program = object->l_name[0] == '\0';
    char file[PATH_MAX];
    if (realpath(is_program ? "/proc/self/exe" : object->l_name, file) != nullptr) {
        snprintf(own_folder, sizeof own_folder, "%.*s%s/memyard/backends", (int)(strrchr(file, '/') - file),
                 file, is_program ? "/../lib" : "");
    }
}

static bool is_listed(const char *name, const char *names) {
    const char separators[] = ", ";
    for (names += strspn(names, separators); *names != '\0'; names += strspn(names, separators)) {
        size_t length = strcspn(names, separators);
        if (length == strlen(name) && strncasecmp(names, name, length) == 0) {
            return true;
        }
        names += length;
    }
    return false;
}

static void keep_listed(yard_runtime *runtime, const char *names) {
    for (size_t i = 0; names != nullptr && *names != '\0' && i < runtime->backends.count; i++) {
        backend *entry = &runtime->backends.items[i];
        if (entry->absence_reason[0] == '\0' && !is_listed(entry->name, names)) {
            MARK_ABSENT(entry, "it is not among the chosen backends (%s)", names);
        }
    }
}

yard_status modules_list(yard_runtime *runtime, const yard_runtime_options *options) {
    if (options->backend_count > 0) {
        REQUIRE(options->backends);
    }
    for (size_t i = 0; i < options->backend_count; i++) {
        YARD_TRY(VECTOR_PUSH(&runtime->backends, (backend){}));
        backend *entry = &runtime->backends.items[i];
        snprintf(entry->name, sizeof entry->name, "static %zu", i);
        accept_table(runtime, entry, options->backends[i]);
    }
    YARD_TRY(add_path(runtime,
                      options->backend_path ? options->backend_path : secure_getenv("MEMYARD_BACKEND_PATH")));
    YARD_TRY(add_folder(runtime, own_folder));
    keep_listed(runtime, options->backend_names ? options->backend_names : secure_getenv("MEMYARD_BACKENDS"));

    backend cpu = {.table = yard_backend_cpu()};
    snprintf(cpu.name, sizeof cpu.name, "%s", cpu.table->name);
    return VECTOR_PUSH(&runtime->backends, cpu);
}
