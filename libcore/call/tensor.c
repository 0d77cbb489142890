#include "tensor.h"

#include <inttypes.h>

#define unfit(...) fail(PTXRT_INVALID, __VA_ARGS__)

static ptxrt_status read_dtype(DLDataType type, uint32_t *dtype)
{
    if (type.lanes != 1)
        return unfit("has %u lanes; only 1 is supported", type.lanes);
    /* 0 to 3 for 8 to 64 bits. */
    uint32_t width = (uint32_t)__builtin_ctz(type.bits | 0x100U) - 3;
    bool sized = width <= 3 && type.bits == 8U << width;

    if (sized && type.code == kDLFloat && width > 0)
        *dtype = width == 1 ? PTXRT_F16 : width;
    else if (sized && type.code == kDLBfloat && width == 1)
        *dtype = PTXRT_BF16;
    else if (sized && (type.code == kDLInt || type.code == kDLUInt))
        *dtype = (type.code == kDLInt ? PTXRT_I8 : PTXRT_U8) + width;
    else
        return unfit("has a dtype that ptxrt does not know (DLPack code %u, %u bits)", type.code,
                     type.bits);
    return PTXRT_OK;
}

static_assert(PTXRT_F32 == 2 && PTXRT_F64 == 3, "read_dtype numbers these two by their width");

ptxrt_status tensor_shape(ptxrt_operand *operand, uint32_t dtype, int64_t rank,
                          const int64_t *shape)
{
    int64_t product = 1, bytes;
    bool empty = false, overflowed = false;

    if (rank < 0 || rank > PTXRT_MAX_RANK)
        return unfit("has rank %" PRId64 "; the limit is %d", rank, PTXRT_MAX_RANK);
    if (rank && !shape)
        return unfit("has rank %" PRId64 " but a NULL shape", rank);
    for (int64_t i = rank; i-- > 0;) {
        int64_t length = shape[i];
        if (length < 0)
            return unfit("has the negative size %" PRId64 " in dimension %" PRId64, length, i);
        operand->shape[i] = length;
        operand->strides[i] = product;
        /* A size of 0 must not hide the others, which plugins multiply too. */
        empty |= length == 0;
        overflowed |= __builtin_mul_overflow(product, length ? length : 1, &product);
    }
    overflowed |= __builtin_mul_overflow(product, ptxrt_dtype_bytes(dtype), &bytes);
    if (overflowed || bytes > LARGEST_TENSOR_BYTES)
        return unfit("is too large: its shape comes to more than 2^60 bytes");
    operand->state = PTXRT_GIVEN;
    operand->dtype = dtype;
    operand->rank = (uint32_t)rank;
    operand->contiguous = 1;
    operand->address = 0;
    operand->count = empty ? 0 : product;
    return PTXRT_OK;
}

/* Gives the bytes that the strides reach below element [0, ..., 0], and from its start upwards. */
static ptxrt_status read_strides(const int64_t *strides, ptxrt_operand *operand, int64_t *below,
                                 int64_t *above)
{
    int64_t element = ptxrt_dtype_bytes(operand->dtype);

    *below = 0;
    *above = element;
    for (uint32_t i = 0; i < operand->rank; i++) {
        int64_t reach;
        if (operand->shape[i] == 1)
            continue;
        if (strides[i] != operand->strides[i]) {
            operand->strides[i] = strides[i];
            operand->contiguous = 0;
        }
        if (__builtin_mul_overflow(strides[i], (operand->shape[i] - 1) * element, &reach) ||
            reach > LARGEST_TENSOR_BYTES || reach < -LARGEST_TENSOR_BYTES)
            reach = LARGEST_TENSOR_BYTES;
        *(reach < 0 ? below : above) += reach < 0 ? -reach : reach;
        if (*below + *above > LARGEST_TENSOR_BYTES)
            return unfit("is too large: its strides span more than 2^60 bytes");
    }
    return PTXRT_OK;
}

static ptxrt_status check_place(DLDevice place, const ptxrt_device_info *device)
{
    bool emulated = device->kind == PTXRT_DEVICE_EMULATOR;
    DLDeviceType type = place.device_type;

    if (emulated ? type == kDLCPU
                 : (type == kDLCUDA && place.device_id == device->memory.device_id) ||
                       type == kDLCUDAManaged || type == kDLCUDAHost)
        return PTXRT_OK;
    if (type == kDLCPU)
        error_set("is in host memory (kDLCPU)");
    else if (type == kDLCUDA)
        error_set("is on cuda:%d", place.device_id);
    else
        error_set("is on DLPack device type %d", (int)type);
    return fail_adding(PTXRT_INVALID, ", but the call runs on %s, which takes %s", device->name,
                       emulated ? "host memory (kDLCPU)" : "its own, managed or pinned memory");
}

ptxrt_status tensor_normalise(const DLTensor *tensor, const ptxrt_device_info *device,
                              ptxrt_operand *operand, extent *span)
{
    uint32_t dtype;

    *span = (extent){0, 0};
    TRY(read_dtype(tensor->dtype, &dtype));
    TRY(tensor_shape(operand, dtype, tensor->ndim, tensor->shape));
    if (device)
        TRY(check_place(tensor->device, device));
    if (!operand->count)
        return PTXRT_OK;

    uint32_t element = ptxrt_dtype_bytes(dtype);
    int64_t below = 0, above = operand->count * element;
    if (tensor->strides)
        TRY(read_strides(tensor->strides, operand, &below, &above));
    uint64_t address = (uintptr_t)tensor->data + tensor->byte_offset;
    operand->address = address;
    if (address & (element - 1))
        return unfit("is misaligned: its address 0x%" PRIx64 " is not a multiple of %u, the size "
                     "of one %s",
                     address, element, ptxrt_dtype_name(dtype));
    if (!tensor->data)
        return device ? unfit("has NULL data") : PTXRT_OK;
    if (address <= (uint64_t)below || address + (uint64_t)above < address)
        return unfit("reaches outside the address space; check its strides and byte_offset");
    *span = (extent){address - (uint64_t)below, address + (uint64_t)above};
    return PTXRT_OK;
}

uint64_t tensor_distinct_bytes(const ptxrt_operand *operand)
{
    uint64_t bytes = operand->count ? ptxrt_dtype_bytes(operand->dtype) : 0;

    for (uint32_t i = 0; i < operand->rank; i++)
        bytes *= operand->strides[i] ? (uint64_t)operand->shape[i] : 1;
    return bytes;
}

void error_append_shape(uint32_t dtype, uint32_t rank, const int64_t *shape)
{
    error_append("%s [", ptxrt_dtype_name(dtype));
    for (uint32_t i = 0; i < rank; i++)
        error_append("%s%" PRId64, i ? ", " : "", shape[i]);
    error_append("]");
}
