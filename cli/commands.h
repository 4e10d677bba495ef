// The commands, and the steps that they share.
#pragma once

#include "lifetimes/lifetimes.h"
#include "memyard/queue.h"
#include "options.h"
#include "report.h"

/// One call of a command. main() releases whatever the command leaves here.
typedef struct invocation {
    options given;
    report out;
    lifetimes *file;
    yard_plan *plan;
    double planning_seconds;
    yard_runtime *runtime;
    yard_device *device;
    yard_queue *queue;
} invocation;

// A command answers "no" by failing with YARD_INVALID_PLAN, YARD_OUT_OF_MEMORY or YARD_DEVICE_ERROR.
yard_status plan_command(invocation *call);
yard_status check_command(invocation *call);
yard_status run_command(invocation *call);
yard_status replay_command(invocation *call);
yard_status devices_command(invocation *call);

/// Sets `file`.
yard_status read_input(invocation *call);

/// Sets `runtime`, `device` and `queue`.
yard_status open_device(invocation *call);

/// Sets `plan` and `planning_seconds`.
yard_status make_plan(invocation *call);

/// Puts the file's name before the message of a failure that the library found in it.
yard_status blame_input(const invocation *call, yard_status status);

/// The file and its number of buffers.
void report_heading(const invocation *call);

/// The plan's size against its bounds, and its arenas.
void report_plan(const invocation *call);

void report_planning_time(const invocation *call);
void report_device_in_use(const invocation *call);
