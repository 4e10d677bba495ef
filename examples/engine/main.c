// Serves a small residual network from several threads, on the CPU and an accelerator.
//
//     engine [DEVICE]     By default CUDA if there is one, else OpenCL, else a second queue on the CPU.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "images.h"
#include "network.h"

constexpr int RUNS = 3;
constexpr int CLIENTS = 6;
constexpr int REQUESTS = 4; ///< Of each client.
constexpr int MOST_BLOCKS = 8;

constexpr float TOLERANCE = 1e-3F;

static weights model;

typedef struct client {
    pthread_t thread;
    const network *net;
    uint64_t seed;
    float image[COLOURS * PLANE];
    uint64_t bytes_copied;
    int right_answers;
} client;

/// Evenly between -limit and limit.
static void randomise(float *values, size_t size, float limit, uint64_t *seed) {
    for (size_t i = 0; i < size / sizeof *values; i++) {
        *seed = *seed * 6364136223846793005U + 1442695040888963407U;
        values[i] = limit * ((float)(*seed >> 40) / (float)(1 << 23) - 1);
    }
}

static void make_weights() {
    uint64_t seed = 0;
    randomise(model.stem, sizeof model.stem, 0.3F, &seed);
    randomise(model.first, sizeof model.first, 0.2F, &seed);
    randomise(model.second, sizeof model.second, 0.2F, &seed);
    randomise(model.branch, sizeof model.branch, 0.2F, &seed);
    randomise(model.head, sizeof model.head, 0.02F, &seed);
}

static yard_status submit(client *self, yard_run *run, const yard_binding *image, float *scores) {
    YARD_TRY(yard_run_attach(run, image));
    YARD_TRY(yard_run_bind(run, self->net->scores, scores, CLASSES * sizeof *scores));
    self->bytes_copied += yard_run_bytes_copied(run);
    return yard_run_submit(run);
}

static yard_status infer(client *self, const yard_binding *image, float *scores) {
    yard_run *run = nullptr;
    YARD_TRY(yard_run_acquire(self->net->graph, YARD_FOREVER, &run));
    yard_status submitted = submit(self, run, image, scores), finished = yard_run_release(run);
    return submitted != YARD_OK ? submitted : finished;
}

static bool is_right(const float *image, const float *scores) {
    float expected[CLASSES];
    reference_scores(&model, image, expected);
    bool close = true;
    for (size_t i = 0; i < CLASSES; i++) {
        close &= scores[i] > expected[i] - TOLERANCE && scores[i] < expected[i] + TOLERANCE;
    }
    return close;
}

static void *make_requests(void *context) {
    client *self = context;
    // Imported once. From then on the kernels read whatever the client has put there.
    yard_external memory = {.source = YARD_SOURCE_HOST, .pointer = self->image, .size = sizeof self->image};
    yard_binding *image = nullptr;
    yard_status status = yard_binding_create(self->net->graph, self->net->image, &memory, &image);
    for (int i = 0; i < REQUESTS && status == YARD_OK; i++) {
        float scores[CLASSES] = {};
        randomise(self->image, sizeof self->image, 1, &self->seed);
        status = infer(self, image, scores);
        self->right_answers += status == YARD_OK && is_right(self->image, scores);
    }
    if (status != YARD_OK) {
        fprintf(stderr, "engine: %s\n", yard_error_message());
    }
    yard_binding_destroy(image);
    return nullptr;
}

static yard_status serve(const network *net) {
    static client clients[CLIENTS];
    size_t started = 0;
    for (; started < CLIENTS; started++) {
        clients[started].net = net;
        clients[started].seed = started + 1;
        if (pthread_create(&clients[started].thread, nullptr, make_requests, &clients[started]) != 0) {
            break;
        }
    }
    int right_answers = 0;
    uint64_t bytes_copied = 0;
    for (size_t i = 0; i < started; i++) {
        pthread_join(clients[i].thread, nullptr);
        right_answers += clients[i].right_answers;
        bytes_copied += clients[i].bytes_copied;
    }
    printf("\n%d of %d requests from %d threads match the reference\n", right_answers, CLIENTS * REQUESTS,
           CLIENTS);
    printf("%llu bytes copied\n", (unsigned long long)bytes_copied);
    return right_answers == CLIENTS * REQUESTS ? YARD_OK
                                               : yard_fail(YARD_DEVICE_ERROR, "some answers are wrong");
}

static yard_status explain(const network *net) {
    size_t count = 0;
    const yard_edge *edges = yard_graph_edges(net->graph, &count);
    printf("\n%-9s %-9s %-16s %-16s %-7s %6s  %s\n", "Edge of", "Reader", "From", "To", "Route", "Bytes",
           "Why");
    for (const yard_edge *edge = edges; edge < edges + count; edge++) {
        printf("%-9s %-9s %-16s %-16s %-7s %6zu  %s\n", edge->tensor, edge->consumer, edge->from, edge->to,
               yard_route_name(edge->route), edge->bytes_copied, edge->reason);
    }
    printf("\n%-9s %-16s %s\n", "Tensor", "Factory", "Memory");
    for (yard_id id = net->image; id <= net->scores; id++) {
        yard_decision decision;
        YARD_TRY(yard_graph_explain(net->graph, id, &decision));
        if (decision.storage != YARD_STORAGE_CONSTANT) {
            printf("%-9s %-16s %s\n", decision.tensor, decision.factory, decision.storage_reason);
        }
    }
    yard_block blocks[MOST_BLOCKS];
    count = yard_arena_blocks(yard_graph_arena(net->graph), blocks, MOST_BLOCKS);
    printf("\n");
    for (size_t i = 0; i < count && i < MOST_BLOCKS; i++) {
        printf("arena on %s: %s for each of %d runs\n", yard_device_describe(blocks[i].device)->id,
               yard_size_text_of(blocks[i].size).text, RUNS);
    }
    return YARD_OK;
}

static yard_status find_accelerator(yard_runtime *runtime, const char *id, yard_device **out) {
    if (id != nullptr) {
        return yard_device_find(runtime, id, out) == YARD_OK
                   ? YARD_OK
                   : yard_fail(YARD_NOT_FOUND, "no such device: %s", yard_error_message());
    }
    if (image_for("cuda").size > 0 && yard_device_find(runtime, "cuda", out) == YARD_OK) {
        return YARD_OK;
    }
    return yard_device_find(runtime, "opencl", out) == YARD_OK ? YARD_OK
                                                               : yard_device_find(runtime, "cpu", out);
}

static yard_status demonstrate(yard_runtime *runtime, const char *id, network *net) {
    yard_device *accelerator = nullptr;
    YARD_TRY(find_accelerator(runtime, id, &accelerator));
    const yard_device_info *info = yard_device_describe(accelerator);
    printf("Running on cpu and %s (%s)\n", info->id, info->name);
    make_weights();
    YARD_TRY(network_create(accelerator, &model, RUNS, net));
    YARD_TRY(explain(net));
    return serve(net);
}

int main(int argument_count, char **arguments) {
    yard_runtime *runtime = nullptr;
    network net = {};
    yard_status status = yard_runtime_open(nullptr, &runtime);
    if (status == YARD_OK) {
        status = demonstrate(runtime, argument_count > 1 ? arguments[1] : nullptr, &net);
    }
    if (status != YARD_OK) {
        fprintf(stderr, "engine: %s\n", yard_error_message());
    }
    network_destroy(&net);
    yard_runtime_close(runtime);
    return status == YARD_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
