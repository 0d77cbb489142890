/* A plugin that wraps PTX from nvcc, and takes over one shape of softmax: contiguous f32 rows of
 * 128 columns. Every other call goes on to the next provider, the built-in one. */
#include <ptxrt/sdk/prebuilt.h>

__asm__(".pushsection .rodata\n"
        "nvcc_ptx: .incbin \"softmax128.ptx\"\n"
        ".byte 0\n"
        ".popsection");
extern __attribute__((visibility("hidden"))) const char nvcc_ptx[];

enum { X, Y };
enum { COLUMNS = 128, ELEMENTS_PER_BLOCK = 4 * COLUMNS };

/* The host passes on a call with another dtype, or with an argument that is not named here. */
static const ptxrt_operand_spec operands[] = {
    [X] = {"x", "The scores, in rows of 128", PTXRT_DTYPE_BIT(PTXRT_F32),
           PTXRT_OPERAND_IN | PTXRT_OPERAND_KERNEL_DTYPE, 0},
    [Y] = {"y", "The result, of x's shape", PTXRT_DTYPE_BIT(PTXRT_F32), PTXRT_OPERAND_OUT, 1U << X},
};
static const char *const examples[] = {"x=f32:7x128", NULL};

PTX_PREBUILT_PLUGIN("softmax128", "1.0",
                    {"softmax", "Softmax of f32 rows of 128 columns", PTXRT_ARRAY(operands),
                     .examples = examples},
                    .modules = {{nvcc_ptx, "softmax128", PTXRT_F32, .alignment = 16,
                                 .multiple = COLUMNS, .most_columns = COLUMNS}},
                    .parameters = {{PTX_PER_ELEMENT, X}, {PTX_PER_ELEMENT, Y}, {PTX_ELEMENT_COUNT}},
                    .grid = {{PTX_ELEMENT_COUNT, ELEMENTS_PER_BLOCK}}, .most_elements = INT64_MAX);
