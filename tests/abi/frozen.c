/* A plugin as it was written for ABI 1.0, which every later 1.x host must run. It uses each struct
 * and callback. One launch puts the facts in scratch, and a second copies them to y. */
#include "frozen.h"

#include <ptxrt/plugin.h>
#include <stdio.h>

static_assert(PTXRT_ABI_MAJOR == 1 && PTXRT_ABI_MINOR == 0, "this must be the frozen header");

enum { X, SPARE, Y };
enum { INTEGER, LIST, REAL, TRUTH, CHOICE, OMITTED };

typedef struct echo_arguments {
    uint64_t from, to;
    double facts[ECHO_FACTS];
} echo_arguments;

static const ptxrt_operand_spec operands[] = {
    {"x", "Described, and not read", PTXRT_FLOAT_DTYPES, PTXRT_OPERAND_IN, 0},
    {"spare", "Not read", PTXRT_FLOAT_DTYPES, PTXRT_OPERAND_IN | PTXRT_OPERAND_OPTIONAL, 0},
    {"y", "The facts", PTXRT_DTYPE_BIT(PTXRT_F64), PTXRT_OPERAND_OUT, 0},
};

static const char *const choices[] = {"first", "second", "third", NULL};

static const ptxrt_attribute_spec attributes[] = {
    {"integer", "An int", PTXRT_ATTRIBUTE_INT, PTXRT_DEFAULTED, NULL, -7, 0},
    {"list", "An int list", PTXRT_ATTRIBUTE_INT_LIST, PTXRT_REQUIRED, NULL, 0, 0},
    {"real", "A double", PTXRT_ATTRIBUTE_DOUBLE, PTXRT_DEFAULTED, NULL, 0, 2.5},
    {"truth", "A bool", PTXRT_ATTRIBUTE_BOOL, PTXRT_DEFAULTED, NULL, 0, 0},
    {"choice", "An enum", PTXRT_ATTRIBUTE_ENUM, PTXRT_DEFAULTED, choices, 0, 0},
    {"omitted", "May be left out", PTXRT_ATTRIBUTE_INT, PTXRT_OMITTABLE, NULL, 0, 0},
};

static const char *const examples[] = {"x=f32:2x3 list=1", NULL};

static const ptxrt_kernel_spec kernels[] = {
    {"unused", "Makes echo the second", PTXRT_ARRAY(operands), PTXRT_ARRAY(attributes), examples, 0,
     0},
    {"echo", "Writes what it was told", PTXRT_ARRAY(operands), PTXRT_ARRAY(attributes), examples,
     80, 0},
};

static const ptxrt_description *describe(void)
{
    static const ptxrt_description description = {sizeof description, 0, "frozen", "1.0",
                                                  PTXRT_ARRAY(kernels)};
    return &description;
}

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    const int64_t shape[] = {ECHO_FACTS};

    if (call->kernel != 1 || ptxrt_call_operand(call, X)->rank == 0 ||
        ptxrt_call_attribute(call, LIST)->count == 0) {
        host->set_reason(host, "there is nothing to echo");
        return PTXRT_INVALID;
    }
    return host->set_output(host, Y, PTXRT_F64, 1, shape);
}

static echo_arguments gather(const ptxrt_call *call, const ptxrt_target *target,
                             const ptxrt_limits *limits)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, X);
    const ptxrt_attribute *list = ptxrt_call_attribute(call, LIST);

    return (echo_arguments){
        .facts = {
            [ECHO_DTYPE] = x->dtype,
            [ECHO_RANK] = x->rank,
            [ECHO_COUNT] = (double)x->count,
            [ECHO_LAST_SIZE] = (double)x->shape[x->rank - 1],
            [ECHO_LAST_STRIDE] = (double)x->strides[x->rank - 1],
            [ECHO_IS_CONTIGUOUS] = x->contiguous,
            [ECHO_SPARE_STATE] = ptxrt_call_operand(call, SPARE)->state,
            [ECHO_INTEGER] = (double)ptxrt_call_attribute(call, INTEGER)->integer,
            [ECHO_LIST_COUNT] = list->count,
            [ECHO_LAST_ITEM] = (double)list->items[list->count - 1],
            [ECHO_REAL] = ptxrt_call_attribute(call, REAL)->real,
            [ECHO_TRUTH] = (double)ptxrt_call_attribute(call, TRUTH)->integer,
            [ECHO_CHOICE] = (double)ptxrt_call_attribute(call, CHOICE)->integer,
            [ECHO_OMITTED_IS_PRESENT] = ptxrt_call_attribute(call, OMITTED)->present,
            [ECHO_SM] = target->sm,
            [ECHO_PTX_VERSION] = target->ptx_version,
            [ECHO_HAS_CLUSTERS] = (target->features & PTXRT_FEATURE_CLUSTERS) != 0,
            [ECHO_THREADS_PER_BLOCK] = limits->threads_per_block,
        }};
}

static ptxrt_status launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                  const ptxrt_limits *limits, ptxrt_host *host)
{
    echo_arguments arguments = gather(call, target, limits);
    ptxrt_launch launch = {
        .size = sizeof launch,
        .key = "p",
        .key_bytes = 1,
        .label = host->wants_details ? "from the parameters" : NULL,
        .entry = "echo",
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = {1},
        .block = {1},
        .scratch_slot_count = 1,
        .scratch_slots = {offsetof(echo_arguments, to)},
    };

    host->set_scratch_bytes(host, sizeof arguments.facts);
    host->set_least_bytes(host, ECHO_LEAST_BYTES);
    ptxrt_status status = host->add_launch(host, &launch);
    if (status != PTXRT_OK)
        return status;

    arguments = (echo_arguments){.to = ptxrt_call_operand(call, Y)->address};
    launch.key = "s";
    launch.label = host->wants_details ? "from scratch" : NULL;
    launch.scratch_slots[0] = offsetof(echo_arguments, from);
    return host->add_launch(host, &launch);
}

static ptxrt_status emit_ptx(const void *key, uint32_t key_bytes, const ptxrt_target *target,
                             ptxrt_host *host)
{
    int from_scratch = key_bytes == 1 && *(const char *)key == 's';
    char text[512];
    int length = snprintf(text, sizeof text,
                          ".version %u.%u\n.target sm_%u\n.address_size 64\n"
                          ".visible .entry echo(.param .align 8 .b8 arguments[%zu])\n{\n"
                          ".reg .b64 from, to, fact;\n"
                          "ld.param.b64 from, [arguments];\nld.param.b64 to, [arguments+8];\n",
                          target->ptx_version / 10, target->ptx_version % 10, target->sm,
                          sizeof(echo_arguments));
    ptxrt_status status = host->write_ptx(host, text, (size_t)length);

    for (size_t at = 0; status == PTXRT_OK && at < ECHO_FACTS * sizeof(double);
         at += sizeof(double)) {
        length = snprintf(text, sizeof text, "ld.%s+%zu];\nst.global.b64 [to+%zu], fact;\n",
                          from_scratch ? "global.b64 fact, [from" : "param.b64 fact, [arguments",
                          from_scratch ? at : at + offsetof(echo_arguments, facts), at);
        status = host->write_ptx(host, text, (size_t)length);
    }
    return status == PTXRT_OK ? host->write_ptx(host, "ret;\n}\n", 7) : status;
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, describe, validate, emit_ptx,
                                              launch_config};
