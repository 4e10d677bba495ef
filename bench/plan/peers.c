// Hands a problem to a peer on its standard input.
#include "peers.h"

#include <inttypes.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

static const char omnimalloc_program[] =
    "import csv, sys, time\n"
    "from omnimalloc import Allocation\n"
    "from omnimalloc.allocators.omni import OmniAllocator\n"
    "buffers = tuple(Allocation(id=int(row['id']), start=int(row['lower']), end=int(row['upper']),\n"
    "                           size=int(row['size'])) for row in csv.DictReader(sys.stdin))\n"
    "start = time.process_time()\n"
    "placed = OmniAllocator()._allocate(buffers)\n"
    "seconds = time.process_time() - start\n"
    "print(max(buffer.offset + buffer.size for buffer in placed), seconds)\n";

static FILE *temporary_file() {
    FILE *file = tmpfile();
    if (file == nullptr) {
        bench_fail("cannot make a temporary file");
    }
    return file;
}

static void go_to_start(FILE *file) {
    if (fseek(file, 0, SEEK_SET) != 0) {
        bench_fail("cannot write a temporary file");
    }
}

/// Returns the CPU seconds of the process, and leaves its standard output and error in `text`.
static double run_process(const char *const *arguments, const yard_problem *problem, char *text,
                          size_t room) {
    FILE *input = temporary_file();
    FILE *output = temporary_file();
    fputs("id,lower,upper,size\n", input);
    for (size_t i = 0; i < problem->count; i++) {
        fprintf(input, "%zu,%" PRId64 ",%" PRId64 ",%" PRIu64 "\n", i, problem->lower[i], problem->upper[i],
                problem->size[i]);
    }
    go_to_start(input);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(input), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(output), STDERR_FILENO);
    pid_t child;
    int status = -1;
    struct rusage usage = {};
    if (posix_spawnp(&child, arguments[0], &actions, nullptr, (char *const *)arguments, environ) == 0) {
        wait4(child, &status, 0, &usage);
    }
    posix_spawn_file_actions_destroy(&actions);
    go_to_start(output);
    text[fread(text, 1, room - 1, output)] = '\0';
    fclose(input);
    fclose(output);
    if (status != 0) {
        bench_fail("%s failed: %s", arguments[0], text);
    }
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

result run_minimalloc(const yard_problem *problem) {
    const char *command = getenv("MEMYARD_MINIMALLOC");
    if (command == nullptr) {
        return (result){};
    }
    char capacity[48];
    char text[1024];
    snprintf(capacity, sizeof capacity, "--capacity=%" PRIu64, problem->capacity);
    const char *arguments[] = {command,         capacity, "--input=/dev/stdin", "--output=/dev/null",
                               "--timeout=60s", nullptr};
    return (result){problem->capacity, run_process(arguments, problem, text, sizeof text)};
}

result run_omnimalloc(const yard_problem *problem) {
    const char *python = getenv("MEMYARD_OMNIMALLOC");
    if (python == nullptr) {
        return (result){};
    }
    char text[1024];
    char *rest;
    run_process((const char *[]){python, "-c", omnimalloc_program, nullptr}, problem, text, sizeof text);
    uint64_t arena_size = strtoull(text, &rest, 10);
    return (result){arena_size, strtod(rest, nullptr)};
}

uint64_t best_recorded_size(const char *folder, const char *file) {
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/peers.csv", folder);
    FILE *table = fopen(line, "r");
    if (table == nullptr) {
        return 0;
    }
    uint64_t best = 0;
    while (fgets(line, sizeof line, table) != nullptr) {
        char name[256];
        char size_text[32];
        // The columns are file, buffers, max_load, peer and arena_size.
        if (sscanf(line, "%255[^,],%*[^,],%*[^,],%*[^,],%31[0-9]", name, size_text) == 2 &&
            strcmp(name, file) == 0) {
            uint64_t size = strtoull(size_text, nullptr, 10);
            best = best == 0 || size < best ? size : best;
        }
    }
    fclose(table);
    return best;
}
