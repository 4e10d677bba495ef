// The Offload API on memyard, beside LLVM's own library, whose file MEMYARD_BENCH_LIBOFFLOAD names.
//
// The peer runs first: this same program, in a process of its own with that file preloaded. In one process
// the two would share a CUDA context, whose flags change what every wait costs.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rows.h"

#define AS_PEER "MEMYARD_BENCH_AS_PEER"

constexpr size_t MAX_ROWS = 128;

typedef struct peer_row {
    char name[sizeof((bench_row){}.name)];
    double seconds;
} peer_row;

ol_device_handle_t device, host;

static peer_row peer_rows[MAX_ROWS];
static size_t peer_row_count;

static void run_peer(const char *library, char **arguments) {
    FILE *rows = tmpfile();
    if (rows == nullptr || access(library, R_OK) != 0) {
        bench_fail("cannot run the peer %s", library);
    }
    pid_t child = fork();
    if (child == 0) {
        dup2(fileno(rows), STDOUT_FILENO);
        setenv("LD_PRELOAD", library, 1);
        setenv(AS_PEER, "1", 1);
        execv("/proc/self/exe", arguments);
        _exit(EXIT_FAILURE);
    }
    int status = 0;
    if (waitpid(child, &status, 0) != child || status != 0) {
        fprintf(stderr, "The peer failed, so some rows lack its figure.\n");
    }
    if (fseek(rows, 0, SEEK_SET) == 0) {
        peer_row_count = fread(peer_rows, sizeof *peer_rows, MAX_ROWS, rows);
    }
    fclose(rows);
}

void record(bench_row *row, double seconds) {
    if (getenv(AS_PEER) != nullptr) {
        peer_row sent = {.seconds = seconds};
        memcpy(sent.name, row->name, sizeof sent.name);
        fwrite(&sent, sizeof sent, 1, stdout);
        fflush(stdout);
        return;
    }
    const peer_row *peer = peer_rows, *end = peer_rows + peer_row_count;
    while (peer < end && strcmp(peer->name, row->name) != 0) {
        peer++;
    }
    row->peer = peer < end ? "liboffload" : nullptr;
    row->must = row->must > 0 ? row->must : BENCH_PAR;
    bench_report(row, "s", seconds, peer < end ? peer->seconds : 0);
}

/// Stops once it has what a program needs: a device and the host.
static bool note_device(ol_device_handle_t next, void *) {
    ol_device_type_t type = OL_DEVICE_TYPE_LAST;
    offload_ok(olGetDeviceInfo(next, OL_DEVICE_INFO_TYPE, sizeof type, &type));
    if (type == OL_DEVICE_TYPE_HOST) {
        host = next;
    } else if (device == nullptr) {
        device = next;
    }
    return device == nullptr || host == nullptr;
}

static bool go_on(ol_device_handle_t, void *) {
    return true;
}

/// Up to the first allocation, since a library may put off opening the device until then.
static void start() {
    double began = bench_seconds();
    offload_ok(olInit());
    offload_ok(olIterateDevices(note_device, nullptr));
    if (device == nullptr) {
        return;
    }
    offload_ok(olMemFree(allocate(OL_ALLOC_TYPE_DEVICE, 256)));
    double usable = bench_seconds();
    offload_ok(olIterateDevices(go_on, nullptr));
    double listed = bench_seconds();

    bench_row row = {};
    if (bench_name(&row, "offload: olInit and a first allocation")) {
        record(&row, usable - began);
    }
    if (bench_name(&row, "offload: olInit, allocating, and listing all devices")) {
        record(&row, listed - began);
    }
}

int main(int argument_count, char **arguments) {
    bench_start(argument_count, arguments);
    const char *peer = getenv("MEMYARD_BENCH_LIBOFFLOAD");
    if (peer != nullptr && getenv(AS_PEER) == nullptr) {
        run_peer(peer, arguments);
    }
    start();
    if (device != nullptr) {
        measure_allocations();
        measure_lookups();
        measure_copies();
        measure_queues();
    }
    measure_host_copies();
    offload_ok(olShutDown());
    return 0;
}
