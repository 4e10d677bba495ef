// The network as a compiled graph.
#pragma once

#include <memyard/memyard.h>

#include "model.h"

typedef struct backend {
    yard_context *context;
    yard_program *program;
} backend;

typedef struct network {
    yard_registry *registry;
    backend cpu, accelerator;
    yard_graph *graph;
    yard_id image, scores;
} network;

/// Fills in a zeroed network that can serve `runs` requests at once. Destroy it even if this fails.
yard_status network_create(yard_device *accelerator, const weights *model, size_t runs, network *net);
void network_destroy(network *net);
