// The table of commands, their help, and the way from arguments to an exit status.
#include <signal.h>
#include <string.h>

#include "commands.h"
#include "output_file.h"

constexpr int EXIT_YES = 0;
constexpr int EXIT_NO = 1;
constexpr int EXIT_BAD_INPUT = 2;

typedef struct command {
    const char *name, *operand, *summary;
    yard_status (*run)(invocation *call);
    unsigned groups;
    const char *description, *examples;
} command;

static const command commands[] = {
    {"plan", "FILE", "give each buffer an offset in the smallest arena", plan_command,
     OPTIONS_OUTPUT | OPTIONS_LIMITS | OPTIONS_ARENAS | OPTIONS_PLANNING,
     "Gives each buffer an offset, so that buffers which live together never share a\n"
     "byte. Minimises the arena, or with --capacity stops at the first plan that\n"
     "fits. Ctrl-C ends the search and writes the best plan so far.\n",
     "  memyard plan model.csv -o plan.csv --svg plan.svg\n"
     "  memyard plan model.csv --capacity 1.5MiB --alignment 64 --time-limit 10\n"
     "  memyard plan model.csv --memory sram:256K --memory dram -o plan.csv\n"},
    {"check", "PLAN.csv", "check a plan, from any tool", check_command, OPTIONS_LIMITS | OPTIONS_ARENAS,
     "Checks that no two live buffers overlap and that every constraint holds.\n",
     "  memyard check plan.csv --capacity 1.5MiB\n"
     "  memyard plan model.csv -o - | memyard check -\n"},
    {"run", "FILE", "plan, then prove the plan with real data on a device", run_command,
     OPTIONS_DEVICE | OPTIONS_ARENAS | OPTIONS_PLANNING,
     "Plans at the device's alignment and allocates the arena there. Then uploads a\n"
     "distinct pattern when each buffer is born, and downloads and compares every\n"
     "byte when it dies.\n",
     "  memyard run model.csv\n"
     "  memyard run model.csv --device cuda:1 --json\n"},
    {"replay", "FILE", "run a trace of allocations through a device's pool", replay_command,
     OPTIONS_DEVICE | OPTIONS_POOL,
     "Allocates and frees each buffer in the order of time, without touching it, and\n"
     "compares what the pool held with what a plan would need.\n",
     "  MEMYARD_TRACE=trace.csv ./your-program\n"
     "  memyard replay trace.csv --limit 16GiB\n"},
    {"devices", nullptr, "list the devices, and why a backend is absent", devices_command, OPTIONS_COMMON,
     "Lists the devices, and says why each absent backend cannot be used.\n", "  memyard devices --json\n"},
    {},
};

static void print_overview(FILE *stream) {
    fputs("Usage: memyard COMMAND [OPTION...]\n\n"
          "Plans where buffers go, and tries plans and pools on CPUs and GPUs.\n\nCommands:\n",
          stream);
    for (const command *each = commands; each->name != nullptr; each++) {
        fprintf(stream, "  %-16s %s\n",
                phrase_of("%s %s", each->name, each->operand ? each->operand : "").text, each->summary);
    }
    fputs("\nFILE is a CSV file, or - for standard input. Each row is a buffer that lives\n"
          "from `lower` up to, but not at, `upper`:\n"
          "  id,lower,upper,size\n  input,0,2,4096\n  hidden,1,3,1024\n  output,2,4,4096\n\n"
          "Examples:\n"
          "  memyard plan model.csv -o plan.csv --svg plan.svg\n"
          "  memyard check plan.csv --capacity 64K\n"
          "  memyard run model.csv --device cuda:0\n\n"
          "Exit status: 0 yes; 1 no (does not fit, invalid plan, wrong data, out of\n"
          "memory); 2 bad usage or input.\n\n"
          "See memyard COMMAND --help for options, and memyard --version.\n",
          stream);
}

static void print_help(const command *chosen) {
    printf("Usage: memyard %s %s%s[OPTION...]\n\n%s\nOptions:\n", chosen->name,
           chosen->operand ? chosen->operand : "", chosen->operand ? " " : "", chosen->description);
    options_print_help(chosen->groups | OPTIONS_COMMON, stdout);
    if (chosen->operand != nullptr) {
        printf("\n%s may be - for standard input. BYTES may have a unit: 64K, 1.5GiB.\n", chosen->operand);
    }
    printf("\nExamples:\n%s", chosen->examples);
}

static yard_status parse_arguments(const command *chosen, int count, char **arguments, options *out) {
    YARD_TRY(options_parse(count, arguments, chosen->groups | OPTIONS_COMMON, out));
    if (!out->help && chosen->operand != nullptr && out->input == nullptr) {
        return yard_fail(YARD_INVALID_ARGUMENT, "%s is missing", chosen->operand);
    }
    if (chosen->operand == nullptr && out->input != nullptr) {
        return yard_fail(YARD_INVALID_ARGUMENT, "unexpected argument \"%s\"", out->input);
    }
    return YARD_OK;
}

static int exit_status_of(yard_status status) {
    switch (status) {
    case YARD_OK:
        return EXIT_YES;
    case YARD_INVALID_PLAN:
    case YARD_OUT_OF_MEMORY:
    case YARD_DEVICE_ERROR:
        return EXIT_NO;
    default:
        return EXIT_BAD_INPUT;
    }
}

static int run_and_report(const command *chosen, invocation *call) {
    call->out = (report){stdout, call->given.json ? json_object() : nullptr};
    yard_status status = chosen->run(call);
    if (status != YARD_OK) {
        report_field(&call->out, "error", json_text(yard_error_message()));
        complain("%s", yard_error_message());
    }
    int exit_status = exit_status_of(status);
    if (call->given.json && exit_status != EXIT_BAD_INPUT) {
        json_dumpf(call->out.object, stdout, JSON_REAL_PRECISION(6));
        putchar('\n');
    }
    json_decref(call->out.object);
    yard_runtime_close(call->runtime);
    yard_plan_destroy(call->plan);
    lifetimes_destroy(call->file);
    return exit_status;
}

static int invoke(const command *chosen, int count, char **arguments) {
    invocation call = {};
    if (parse_arguments(chosen, count, arguments, &call.given) != YARD_OK) {
        complain("%s. See memyard %s --help.", yard_error_message(), chosen->name);
        return EXIT_BAD_INPUT;
    }
    if (call.given.help) {
        print_help(chosen);
        return EXIT_YES;
    }
    return run_and_report(chosen, &call);
}

static const command *command_named(const char *name) {
    const command *each = commands;
    while (each->name != nullptr && strcmp(each->name, name) != 0) {
        each++;
    }
    return each->name != nullptr ? each : nullptr;
}

static int dispatch(int count, char **arguments) {
    if (count < 2) {
        print_overview(stderr);
        return EXIT_BAD_INPUT;
    }
    const char *word = arguments[1];
    if (command_named(word) != nullptr) {
        return invoke(command_named(word), count - 1, arguments + 1);
    }
    if (strcmp(word, "--version") == 0) {
        printf("memyard %s\n", yard_version());
        return EXIT_YES;
    }
    if (strcmp(word, "--help") != 0 && strcmp(word, "-h") != 0 && strcmp(word, "help") != 0) {
        complain("unknown command \"%s\". See memyard --help.", word);
        return EXIT_BAD_INPUT;
    }
    if (count > 2 && command_named(arguments[2]) != nullptr) {
        print_help(command_named(arguments[2]));
    } else {
        print_overview(stdout);
    }
    return EXIT_YES;
}

int main(int count, char **arguments) {
    // A closed pipe and a file size limit then fail a write, which is handled, instead of ending the program.
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    setvbuf(stderr, nullptr, _IOLBF, 0);

    int exit_status = dispatch(count, arguments);
    if (exit_status != EXIT_BAD_INPUT && output_flush(stdout, "standard output") != YARD_OK) {
        complain("%s", yard_error_message());
        return EXIT_BAD_INPUT;
    }
    return exit_status;
}
