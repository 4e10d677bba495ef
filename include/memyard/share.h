// Sharing memory with other devices, libraries and processes, without a copy.
#ifndef MEMYARD_SHARE_H
#define MEMYARD_SHARE_H

#include "memyard/span.h"

/// Memory that belongs to someone else.
typedef struct yard_external {
    yard_source source;
    void *pointer;  ///< The host pointer or the native handle.
    int descriptor; ///< For the descriptor sources. An import does not take it over.
    /// Copies, fills and mappings may only read it, and a kernel must not write it. A descriptor then need
    /// not be writable.
    bool read_only;
    size_t offset; ///< Where the memory starts, from `pointer` or within the descriptor.
    size_t size;   ///< How many bytes there really are from that offset.
    /// Called once the import has ended and no work uses it. Never called if the import fails.
    void (*release)(void *context);
    void *context;
    uint64_t reserved[4];
} yard_external;

/// Lets `device` use the memory in place. End the import with yard_free().
///
/// Returns YARD_UNSUPPORTED for a source that the device lacks, YARD_OUT_OF_RANGE if the memory is shorter
/// than it claims, and YARD_INVALID_ARGUMENT for misalignment, a bad descriptor or a foreign context.
YARD_API yard_status yard_import(yard_device *device, const yard_external *external, yard_span *out);

/// Returns what yard_import() would, and keeps nothing.
YARD_API yard_status yard_import_probe(yard_device *device, const yard_external *external);

/// Describes a span as `source`, for someone else to import.
///
/// A host pointer or native handle is valid until the span is freed. A descriptor needs
/// YARD_ALLOC_EXPORTABLE and exposes that whole allocation and no other. The caller closes it, and it keeps
/// the memory alive even if this process dies. Returns YARD_UNSUPPORTED if the memory has no such name.
YARD_API yard_status yard_export(yard_span span, yard_source source, yard_external *out);

#endif
