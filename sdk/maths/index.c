#include "ir/node.h"

#include <ptxrt/sdk/index.h>
#include <ptxrt/sdk/launch.h>
#include <ptxrt/sdk/shape.h>

/* With s = ceil(log2(d)) and m = ceil(2^(63 + s) / d), n / d = n * m >> (63 + s) for n < 2^63
 * (Granlund and Montgomery, 1994). */
ptx_divisor ptx_divisor_of(uint64_t value)
{
    ptx_divisor divisor = {value, UINT64_C(1) << 63, (uint32_t)ptx_log2_up(value), 0};

    if (!ptx_is_power_of_two((int64_t)value))
        divisor.multiplier = (uint64_t)(((__uint128_t)1 << (63 + divisor.shift)) / value) + 1;
    return divisor;
}

ptx_division ptx_divide(ptx_value dividend, size_t divisor_offset)
{
    ptx_writer *w = dividend.writer;

    if (!w)
        return (ptx_division){dividend, dividend};
    /* For a u32, the multiplier's high word, rounded up, does as well. */
    bool is_narrow = dividend.type == PTX_U32;
    ptx_value value = ptx_arg_at(w, dividend.type, divisor_offset + offsetof(ptx_divisor, value));
    ptx_value multiplier =
        ptx_add(ptx_arg_at(w, dividend.type,
                           divisor_offset + offsetof(ptx_divisor, multiplier) + 4 * is_narrow),
                is_narrow);
    ptx_value shift = ptx_arg_at(w, PTX_U32, divisor_offset + offsetof(ptx_divisor, shift));
    ptx_value quotient = ptx_shr(ptx_mul_high(ptx_shl(dividend, 1), multiplier), shift);

    return (ptx_division){quotient, ptx_sub(dividend, ptx_mul(quotient, value))};
}

int ptx_dimensions_gather(uint32_t rank, const int64_t *shape, uint32_t axes,
                          const ptxrt_operand *const *operands, uint32_t walked,
                          ptx_dimension *dimensions)
{
    int count = 0;

    for (uint32_t d = rank; d-- > 0;) {
        if (!(axes >> d & 1) || shape[d] == 1)
            continue;
        ptx_dimension *dimension = &dimensions[count++];
        *dimension = (ptx_dimension){.size.value = (uint64_t)shape[d]};
        FOR_EACH_BIT (i, walked)
            dimension->strides[i] = (int64_t)((uint64_t)ptx_broadcast_stride(operands[i], rank, d) *
                                              ptxrt_dtype_bytes(operands[i]->dtype));
    }
    return count;
}

static void turn_round(ptx_dimension *dimension, uint64_t *addresses)
{
    for (int i = 0; i < PTX_INDEX_OPERANDS; i++) {
        uint64_t stride = (uint64_t)dimension->strides[i];
        addresses[i] += (dimension->size.value - 1) * stride;
        dimension->strides[i] = (int64_t)(0 - stride);
    }
}

void ptx_dimensions_sort(ptx_dimension *dimensions, int count, uint64_t *addresses, int lead)
{
    for (int i = 0; i < count; i++) {
        if (dimensions[i].strides[lead] < 0)
            turn_round(&dimensions[i], addresses);
        uint64_t stride = (uint64_t)dimensions[i].strides[lead] - 1; /* so 0 is the largest */
        for (int j = i; j > 0 && stride < (uint64_t)dimensions[j - 1].strides[lead] - 1; j--) {
            ptx_dimension moved = dimensions[j];
            dimensions[j] = dimensions[j - 1];
            dimensions[j - 1] = moved;
        }
    }
}

static bool continues(const ptx_dimension *inner, const ptx_dimension *outer)
{
    for (int i = 0; i < PTX_INDEX_OPERANDS; i++)
        if ((uint64_t)outer->strides[i] != (uint64_t)inner->strides[i] * inner->size.value)
            return false;
    return true;
}

int ptx_dimensions_simplify(ptx_dimension *dimensions, int count)
{
    int kept = 0;

    for (int i = 0; i < count; i++) {
        if (dimensions[i].size.value == 1)
            continue;
        if (kept && continues(&dimensions[kept - 1], &dimensions[i]))
            dimensions[kept - 1].size.value *= dimensions[i].size.value;
        else if (kept++ != i)
            dimensions[kept - 1] = dimensions[i];
    }
    if (!kept)
        dimensions[kept++] = (ptx_dimension){.size.value = 1};
    /* The outermost index is what the others leave, so it needs no division. */
    for (int i = 0; i + 1 < kept; i++)
        dimensions[i].size = ptx_divisor_of(dimensions[i].size.value);
    dimensions[kept - 1].size = (ptx_divisor){.value = dimensions[kept - 1].size.value};
    return kept;
}

void ptx_locate(ptx_value index, size_t dimensions_offset, int count, ptx_value *addresses,
                int operands)
{
    for (int d = 0; d < count && index.writer; d++) {
        size_t dimension = dimensions_offset + d * sizeof(ptx_dimension);
        ptx_division split = {index, index};

        if (d + 1 < count)
            split = ptx_divide(index, dimension + offsetof(ptx_dimension, size));
        for (int i = 0; i < operands; i++) {
            size_t stride = dimension + offsetof(ptx_dimension, strides) + i * sizeof(int64_t);
            addresses[i] = ptx_apply(index.type == PTX_U32 ? "wide_fma" : "fma", split.remainder,
                                     ptx_arg_at(index.writer, index.type, stride), addresses[i]);
        }
        index = split.quotient;
    }
}
