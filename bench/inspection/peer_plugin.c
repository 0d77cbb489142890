/* Lets ptxrt launch a peer's kernel, so that it is inspected just as ours are. Launch N has its PTX
 * in $PEER_LAUNCHES/N.ptx, and its entry's arguments, but for two pointers, in N.arguments. */
#include <ptxrt/plugin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { X, Y };
enum { NUMBER, BLOCKS, THREADS, SHARED_BYTES, OUTPUTS, X_AT, Y_AT };
enum { MOST_ARGUMENT_BYTES = 256, PIECE_BYTES = 4096 };

#define FLOATS (PTXRT_DTYPE_BIT(PTXRT_BF16) | PTXRT_DTYPE_BIT(PTXRT_F32))
#define INTEGER(name, summary)                                                                     \
    {                                                                                              \
        name, summary, PTXRT_ATTRIBUTE_INT, PTXRT_DEFAULTED, NULL, 0, 0                            \
    }

static const ptxrt_operand_spec operands[] = {
    {"x", "The input.", FLOATS, PTXRT_OPERAND_IN, 0},
    {"y", "What the launch writes.", FLOATS, PTXRT_OPERAND_OUT, 0},
};
static const ptxrt_attribute_spec attributes[] = {
    INTEGER("number", "Names the launch's files."),
    INTEGER("blocks", "Of the grid."),
    INTEGER("threads", "Of a block."),
    INTEGER("shared_bytes", "Dynamic."),
    INTEGER("outputs", "The elements of y."),
    INTEGER("x_at", "The offset of x's address in the arguments."),
    INTEGER("y_at", "That of y's."),
};
static const ptxrt_kernel_spec kernels[] = {
    {"peer", "A peer's launch.", PTXRT_ARRAY(operands), PTXRT_ARRAY(attributes), NULL, 0, 0},
};

static const ptxrt_description *describe(void)
{
    static const ptxrt_description description = {sizeof description, 0, "peer", "1.0",
                                                  PTXRT_ARRAY(kernels)};
    return &description;
}

static int64_t integer(const ptxrt_call *call, uint32_t index)
{
    return ptxrt_call_attribute(call, index)->integer;
}

static FILE *open_launch(int64_t number, const char *extension, ptxrt_host *host)
{
    const char *folder = getenv("PEER_LAUNCHES");
    char path[PIECE_BYTES];

    (void)snprintf(path, sizeof path, "%s/%lld.%s", folder ? folder : ".", (long long)number,
                   extension);
    host->set_reason(host, path);
    return fopen(path, "rb");
}

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    int64_t outputs = integer(call, OUTPUTS);

    return host->set_output(host, Y, ptxrt_call_operand(call, X)->dtype, 1, &outputs);
}

static ptxrt_status emit_ptx(const void *key, uint32_t key_bytes, const ptxrt_target *target,
                             ptxrt_host *host)
{
    int64_t number = 0;
    char piece[PIECE_BYTES];
    ptxrt_status status = PTXRT_OK;

    (void)target;
    memcpy(&number, key, key_bytes);
    FILE *file = open_launch(number, "ptx", host);
    if (!file)
        return PTXRT_INVALID;
    for (size_t bytes; !status && (bytes = fread(piece, 1, sizeof piece, file));)
        status = host->write_ptx(host, piece, bytes);
    (void)fclose(file);
    return status;
}

static ptxrt_status launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                  const ptxrt_limits *limits, ptxrt_host *host)
{
    int64_t number = integer(call, NUMBER);
    uint64_t arguments[MOST_ARGUMENT_BYTES / sizeof(uint64_t)];
    FILE *file = open_launch(number, "arguments", host);

    (void)target, (void)limits;
    if (!file)
        return PTXRT_INVALID;
    ptxrt_launch launch = {
        .size = sizeof launch,
        .key = &number,
        .key_bytes = sizeof number,
        .label = "peer",
        .entry = "peer",
        .arguments = arguments,
        .argument_bytes = (uint32_t)fread(arguments, 1, sizeof arguments, file),
        .grid = {(uint32_t)integer(call, BLOCKS)},
        .block = {(uint32_t)integer(call, THREADS)},
        .shared_bytes = (uint32_t)integer(call, SHARED_BYTES),
    };
    (void)fclose(file);
    arguments[integer(call, X_AT) / sizeof(uint64_t)] = ptxrt_call_operand(call, X)->address;
    arguments[integer(call, Y_AT) / sizeof(uint64_t)] = ptxrt_call_operand(call, Y)->address;
    return host->add_launch(host, &launch);
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, describe, validate, emit_ptx,
                                              launch_config};
