// What the extension knows of the libraries whose arrays it views. It goes by an array's type.
#pragma once

#include "layout.h"

typedef struct producer_traits {
    const DLPackExchangeAPI *table; ///< Or null.
    bool offers_host_memory;        ///< By the buffer protocol, which knows nothing of streams.
    bool has_dlpack;
    bool is_pytorch, is_cupy;
} producer_traits;

producer_traits producer_of(PyObject *array);

/// Refuses a tensor of PyTorch's whose memory is not all there is to it. DLPack would give it all the same.
bool pytorch_check(PyObject *tensor, DLDataType dtype, bool is_written);

/// It takes an array of CuPy's to have been seen.
bool cupy_current_stream(void **out);

/// Comes before all of the above.
bool prepare_producers();
