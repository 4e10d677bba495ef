// The network's weights, and what it computes.
//
//                        ┌─ convolve ─ relu ─ convolve ─ add ─┐      on the accelerator
//     image ─ convolve ──┼────────────────────────────────┘   ├─ concat ─ classify ─ scores
//                        └─ convolve ─ relu ──────────────────┘      on the CPU, as are both ends
#pragma once

constexpr int SIDE = 32;
constexpr int PLANE = SIDE * SIDE;
constexpr int COLOURS = 3;
constexpr int WIDE = 8;   ///< Channels of the residual block.
constexpr int NARROW = 4; ///< Channels of the branch beside it.
constexpr int CLASSES = 10;

typedef struct weights {
    float stem[WIDE * COLOURS * 9];
    float first[WIDE * WIDE * 9], second[WIDE * WIDE * 9];
    float branch[NARROW * WIDE * 9];
    float head[CLASSES * (WIDE + NARROW) * PLANE];
} weights;

/// The network in plain C.
void reference_scores(const weights *model, const float *image, float *scores);
