// The network in plain C, to check the engine against.
#include "model.h"

static float window_sum(const float *plane, const float *filter, int y, int x) {
    float sum = 0;
    for (int row = y - 1; row <= y + 1; row++) {
        for (int column = x - 1; column <= x + 1; column++, filter++) {
            if (row >= 0 && row < SIDE && column >= 0 && column < SIDE) {
                sum += plane[row * SIDE + column] * *filter;
            }
        }
    }
    return sum;
}

/// Adds to `out`.
static void convolve(float *out, int out_channels, const float *in, int in_channels, const float *filters) {
    for (int to = 0; to < out_channels; to++) {
        for (int from = 0; from < in_channels; from++, filters += 9) {
            for (int pixel = 0; pixel < PLANE; pixel++) {
                out[to * PLANE + pixel] += window_sum(&in[from * PLANE], filters, pixel / SIDE, pixel % SIDE);
            }
        }
    }
}

static void relu(float *values, int channels) {
    for (int i = 0; i < channels * PLANE; i++) {
        values[i] = values[i] > 0 ? values[i] : 0;
    }
}

void reference_scores(const weights *model, const float *image, float *scores) {
    float stem[WIDE * PLANE] = {0}, inner[WIDE * PLANE] = {0}, joined[(WIDE + NARROW) * PLANE] = {};
    convolve(stem, WIDE, image, COLOURS, model->stem);
    convolve(inner, WIDE, stem, WIDE, model->first);
    relu(inner, WIDE);
    for (int i = 0; i < WIDE * PLANE; i++) {
        joined[i] = stem[i];
    }
    convolve(joined, WIDE, inner, WIDE, model->second);
    convolve(&joined[WIDE * PLANE], NARROW, stem, WIDE, model->branch);
    relu(&joined[WIDE * PLANE], NARROW);

    const float *weight = model->head;
    for (int score = 0; score < CLASSES; score++) {
        double sum = 0;
        for (int i = 0; i < (WIDE + NARROW) * PLANE; i++) {
            sum += (double)joined[i] * *weight++;
        }
        scores[score] = (float)sum;
    }
}
