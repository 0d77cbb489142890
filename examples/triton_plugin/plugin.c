#include "modules.h"
#include <ptxrt/sdk/prebuilt.h>

enum { X, Y, EPS = 0 };
enum { DTYPES = PTXRT_FLOAT_DTYPES & ~PTXRT_DTYPE_BIT(PTXRT_F64) };
static const ptxrt_operand_spec operands[] = {
    [X] = {"x", "Rows of up to 8192", DTYPES, PTXRT_OPERAND_IN | PTXRT_OPERAND_KERNEL_DTYPE, 0},
    [Y] = {"y", "Each row over its length", DTYPES, PTXRT_OPERAND_OUT, 1U << X},
};
static const ptxrt_attribute_spec attributes[] = {
    [EPS] = {"eps", "The least length", PTXRT_ATTRIBUTE_DOUBLE, .default_real = 1e-12},
};
static const char *const examples[] = {"x=f32:3x1000", "x=f32:3x64", "x=bf16:2x4096", NULL};

PTX_PREBUILT_PLUGIN("unit_rows", "1.0",
                    {"unit_rows", "Scales each row to a length of 1", PTXRT_ARRAY(operands),
                     PTXRT_ARRAY(attributes), .examples = examples},
                    .modules = {MODULES}, .grid = {{PTX_ROW_COUNT}},
                    .parameters = {{PTX_PER_ELEMENT, X},
                                   {PTX_PER_ELEMENT, Y},
                                   {PTX_COLUMN_COUNT},
                                   {PTX_ATTRIBUTE, EPS}});
