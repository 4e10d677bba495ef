// The test program as a process: its watchdog, its folder and its children.
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/suite.h"

constexpr int WATCHDOG_SECONDS = 120;
constexpr int CANNOT_EXECUTE = 127;

static char alarm_text[256];

static void on_alarm(int) {
    _exit(write(STDERR_FILENO, alarm_text, strlen(alarm_text)) < 0 ? 2 : 1);
}

void suite_watch(const char *device, const char *name) {
    alarm(WATCHDOG_SECONDS);
    (void)snprintf(alarm_text, sizeof alarm_text, "\n[  FAILED  ] %s/%s hangs\n", device, name);
    struct sigaction action = {.sa_handler = on_alarm};
    sigaction(SIGALRM, &action, nullptr);
}

static char *program_path() {
    char *path = scratch((size_t)2 * PATH_MAX);
    assert_true(readlink("/proc/self/exe", path, PATH_MAX) > 0);
    return path;
}

const char *beside_program(const char *name) {
    char *path = program_path();
    (void)snprintf(strrchr(path, '/') + 1, PATH_MAX, "%s", name);
    return path;
}

int child_run(const char *name, int descriptor) {
    char *arguments[] = {program_path(), "--child", (char *)subject.info->id, (char *)name, nullptr};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (descriptor >= 0) {
        posix_spawn_file_actions_adddup2(&actions, descriptor, CHILD_DESCRIPTOR);
    }
    pid_t child = 0;
    int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);

    // An emulator may be unable to start another program of the architecture that it emulates.
    require(error == 0);
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    require(!WIFEXITED(status) || WEXITSTATUS(status) != CANNOT_EXECUTE);
    return status;
}
