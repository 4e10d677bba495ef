// Times whole runs of the command: start-up, reading, writing, checking, drawing, running and replaying.
//
// MEMYARD_MINIMALLOC may name minimalloc's program, which then solves the small files too.
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"
#include "support/random.h"

#define SIDE(...) ((bench_side){run_program, (char *[]){__VA_ARGS__, nullptr}})

static void run_program(void *context, size_t) {
    char **arguments = context;
    posix_spawn_file_actions_t quietly;
    posix_spawn_file_actions_init(&quietly);
    posix_spawn_file_actions_addopen(&quietly, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&quietly, STDOUT_FILENO, STDERR_FILENO);
    pid_t child = 0;
    int status = -1;
    if (posix_spawn(&child, arguments[0], &quietly, nullptr, arguments, environ) != 0 ||
        waitpid(child, &status, 0) != child || status != 0) {
        bench_fail("%s %s failed", arguments[0], arguments[1]);
    }
    posix_spawn_file_actions_destroy(&quietly);
}

static void write_input(size_t count) {
    FILE *file = fopen("input.csv", "w");
    if (file == nullptr) {
        bench_fail("cannot write input.csv");
    }
    uint64_t seed = 1;
    fputs("id,lower,upper,size\n", file);
    for (size_t i = 0; i < count; i++) {
        size_t life = 1 + (size_t)random_below(&seed, 20);
        fprintf(file, "tensor%zu,%zu,%zu,%zu\n", i, i, i + life, 64 * (1 + (size_t)random_below(&seed, 64)));
    }
    fclose(file);
}

static void measure(const char *what, size_t count, bench_side ours, bench_side peer) {
    bench_row row = {.samples = 3,
                     .peer = peer.step != nullptr ? "minimalloc" : nullptr,
                     .must = peer.step ? BENCH_PAR : 0};
    if (bench_name(&row, "command: %s, %zu rows", what, count)) {
        write_input(count);
        run_program(
            (char *[]){COMMAND, "plan", "input.csv", "--strategy=no-reuse", "-o", "plan.csv", nullptr}, 0);
        bench_compare(&row, ours, peer);
    }
}

static void measure_all(size_t count) {
    bench_side alone = {};
    char *minimalloc = count <= 1000 ? getenv("MEMYARD_MINIMALLOC") : nullptr;
    measure("plan to fit", count, SIDE(COMMAND, "plan", "input.csv", "--capacity=131072", "-o", "out"),
            minimalloc != nullptr ? SIDE(minimalloc, "--capacity=131072", "--input=input.csv", "--output=out")
                                  : alone);
    measure("read and write", count, SIDE(COMMAND, "plan", "input.csv", "--strategy=no-reuse", "-o", "out"),
            alone);
    measure("read and draw", count, SIDE(COMMAND, "plan", "input.csv", "--strategy=no-reuse", "--svg", "out"),
            alone);
    measure("check", count, SIDE(COMMAND, "check", "plan.csv"), alone);
    measure("run on the CPU", count, SIDE(COMMAND, "run", "input.csv", "--strategy=bins", "--device=cpu"),
            alone);
    measure("replay on the CPU", count, SIDE(COMMAND, "replay", "input.csv", "--device=cpu"), alone);
}

int main(int argument_count, char **arguments) {
    bench_start(argument_count, arguments);
    char folder[] = "/tmp/memyard-bench-XXXXXX";
    if (mkdtemp(folder) == nullptr || chdir(folder) != 0) {
        bench_fail("cannot make %s", folder);
    }
    const size_t counts[] = {10, 1000, 100000, 1000000};
    for (size_t i = 0; i < BENCH_COUNT(counts); i++) {
        measure_all(counts[i]);
    }
    unlink("input.csv");
    unlink("plan.csv");
    unlink("out");
    return rmdir(folder);
}
