#ifndef SAMPLING_H
#define SAMPLING_H

#include <ptxrt/sdk.h>

enum { KERNEL_TOP_K, KERNEL_SAMPLE };
enum { X, VALUES, INDICES, TOP_K_OPERANDS };
enum { UNIFORM = X + 1, TEMPERATURE, TOP_K, TOP_P, MIN_P, TOKEN, SAMPLE_OPERANDS };
enum { MOST_K = 1024 };

/* The largest weight is 2^39, so that a row's sum fits 64 bits and loses at most 2^-15 of it. */
enum { WEIGHT_BITS = 39, MOST_TOKENS = 1 << 24 };

typedef enum entry { SAMPLE, PICK, SELECT, SORT, ENTRIES } entry;

typedef struct variant {
    ptx_scan_variant scan;
    uint8_t entry;
    uint8_t index_dtype, top_k_dtype;
    uint8_t settings; /* a bit for each operand of sample that is given */
    uint8_t is_capped;
    uint8_t steps;       /* of PICK */
    uint8_t is_selected; /* SORT takes its columns from `indices` */
    uint8_t unused;
} variant;

typedef struct arguments {
    ptx_scan_arguments scan;
    ptx_real softcap, inverse_softcap;
    uint32_t k, unused;
} arguments;

typedef void kernel_writer(ptx_scan *scan, const variant *v);
kernel_writer write_sample, write_pick, write_select, write_sort;

#endif
