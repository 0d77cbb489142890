/* A plugin whose kernel `shares` is a softmax in f32 and f64, a row a thread, with an optional
 * input and an optional output. SHARES_FAULT gives it one fault or quirk that only its values show,
 * and SHARES_NAME another name. */
#include <ptxrt/plugin.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { X, Y, TEMPERATURE, TOTAL, THREADS = 32, LONG_ROW = 10000 };

#define WIDE_DTYPES (PTXRT_DTYPE_BIT(PTXRT_F32) | PTXRT_DTYPE_BIT(PTXRT_F64))
#define OPTIONAL_IN (PTXRT_OPERAND_IN | PTXRT_OPERAND_OPTIONAL)

typedef struct variant {
    uint8_t is_f64, has_temperature, has_total, is_long, candidate;
} variant;

static bool has(const char *fault)
{
    const char *chosen = getenv("SHARES_FAULT");

    return chosen && strcmp(chosen, fault) == 0;
}

static const ptxrt_operand_spec operands[] = {
    {"x", "The scores.", WIDE_DTYPES, PTXRT_OPERAND_IN | PTXRT_OPERAND_KERNEL_DTYPE, 0},
    {"y", "Their shares.", WIDE_DTYPES, PTXRT_OPERAND_OUT | PTXRT_OPERAND_KERNEL_DTYPE, 1u << X},
    {"temperature", "Per row: divides the scores.", PTXRT_DTYPE_BIT(PTXRT_F32), OPTIONAL_IN, 0},
    {"total", "Per row: the denominator.", PTXRT_DTYPE_BIT(PTXRT_F32),
     PTXRT_OPERAND_OUT | PTXRT_OPERAND_OPTIONAL, 0},
};
static const ptxrt_attribute_spec attributes[] = {
    {"scale", "Multiplies the scores.", .type = PTXRT_ATTRIBUTE_DOUBLE, .default_real = 1},
};
static const char *const examples[] = {"x=f32:40x6", NULL}, *const empty[] = {"x=f32:0x6", NULL};

static const ptxrt_description *describe(void)
{
    static ptxrt_kernel_spec kernel = {"shares", "A softmax.", PTXRT_ARRAY(operands),
                                       PTXRT_ARRAY(attributes), .examples = examples};
    static const ptxrt_description description = {
        sizeof description, 0, "shares", "1.0", &kernel, 1, sizeof kernel};

    if (getenv("SHARES_NAME"))
        kernel.name = getenv("SHARES_NAME");
    if (has("only_empty"))
        kernel.examples = empty;
    return &description;
}

static ptxrt_status refuse(ptxrt_host *host, const char *reason)
{
    host->set_reason(host, reason);
    return PTXRT_UNSUPPORTED;
}

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, X);
    const ptxrt_operand *temperature = ptxrt_call_operand(call, TEMPERATURE);

    if (x->rank != 2 || x->shape[0] > 1 << 22 || x->shape[1] > 1 << 15 || x->shape[1] == 0)
        return refuse(host, "x must be a small matrix");
    if (temperature->state &&
        (has("odd_temperature") || temperature->rank != 1 || temperature->shape[0] != x->shape[0]))
        return refuse(host, "temperature must have one value for each row");
    if (!has("unshaped_total"))
        host->set_output(host, TOTAL, PTXRT_F32, 1, x->shape);
    return host->set_output(host, Y, x->dtype, 2, x->shape);
}

static ptxrt_status launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                  const ptxrt_limits *limits, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, X);
    struct {
        uint64_t addresses[4];
        uint32_t rows, columns;
        double scale;
    } arguments = {{0}, (uint32_t)x->shape[0], (uint32_t)x->shape[1], 1};

    (void)target, (void)limits;
    for (uint32_t i = X; i <= TOTAL; i++) {
        const ptxrt_operand *item = ptxrt_call_operand(call, i);
        if (item->state && !item->contiguous)
            return refuse(host, "every operand must be contiguous");
        arguments.addresses[i] = item->state ? item->address : 0;
    }
    if (!has("ignores_scale"))
        arguments.scale = ptxrt_call_attribute(call, 0)->real;

    variant key = {
        .is_f64 = x->dtype == PTXRT_F64,
        .has_temperature = ptxrt_call_operand(call, TEMPERATURE)->state != PTXRT_ABSENT,
        .has_total = ptxrt_call_operand(call, TOTAL)->state != PTXRT_ABSENT,
        .is_long = x->shape[1] > LONG_ROW,
        .candidate = (uint8_t)ptxrt_host_candidate(host, 1),
    };
    ptxrt_launch launch = {
        .size = sizeof launch,
        .key = &key,
        .key_bytes = sizeof key,
        .label = key.candidate ? "other rows"
                 : key.is_long ? "long rows"
                               : "short rows",
        .entry = "shares",
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = {(arguments.rows + THREADS - 1) / THREADS},
        .block = {THREADS},
    };
    return arguments.rows ? host->add_launch(host, &launch) : PTXRT_OK;
}

#define ROW_LOOP(name, body)                                                                       \
    "mov.u32 column, 0;\n" name ":\n"                                                              \
    "mad.lo.u32 i, source, columns, column;\nmad.wide.u32 at, i, %u, from;\n%s\n"                  \
    "mul.f32 value, value, rate;\nex2.approx.f32 value, value;\n" body                             \
    "add.u32 column, column, 1;\nsetp.lt.u32 p, column, columns;\n@p bra " name ";\n"

#define MODULE                                                                                     \
    ".version 7.0\n.target sm_70\n.address_size 64\n"                                              \
    ".visible .entry shares(.param .u64 x, .param .u64 y, .param .u64 temperature,\n"              \
    "    .param .u64 total, .param .u32 row_count, .param .u32 column_count, .param .f64 scale)\n" \
    "{\n.reg .pred p;\n.reg .b32 row, source, rows, column, columns, i;\n.reg .b64 from, to, "     \
    "at;\n"                                                                                        \
    ".reg .f32 value, sum, rate;\n.reg .f64 wide;\n"                                               \
    "ld.param.u32 rows, [row_count];\nld.param.u32 columns, [column_count];\n"                     \
    "mov.u32 row, %%ctaid.x;\nmov.u32 i, %%tid.x;\nmad.lo.u32 row, row, 32, i;\n"                  \
    "setp.ge.u32 p, row, rows;\n@p ret;\n%s\n"                                                     \
    "ld.param.u64 from, [x];\nld.param.u64 to, [y];\nld.param.f64 wide, [scale];\n"                \
    "cvt.rn.f32.f64 rate, wide;\nmul.f32 rate, rate, 1.442695;\n%s\nmov.f32 sum, 0.0;\n" ROW_LOOP( \
        "add_up",                                                                                  \
        "add.f32 sum, sum, value;\n") "%s\n" ROW_LOOP("divide",                                    \
                                                      "div.rn.f32 value, value, sum;\n%s\n"        \
                                                      "mad.lo.u32 i, row, columns, "               \
                                                      "column;\nmad.wide.u32 at, i, %u, "          \
                                                      "to;\n%s\n") "ret;\n}\n"

static const char *spoil_value(const variant *key, const ptxrt_target *target)
{
    static unsigned modules;
    bool is_wrong =
        has("doubled") || (has("wrong_in_f64") && key->is_f64) ||
        (has("wrong_beside_total") && key->has_total) ||
        (has("wrong_candidate") && key->candidate) ||
        (has("wrong_if_long") && key->is_long && target->sm >= 90) ||
        (has("wrong_at_second") && __atomic_fetch_add(&modules, 1, __ATOMIC_RELAXED) % 2);

    if (has("nan") || (has("nan_with_temperature") && key->has_temperature))
        return "mov.f32 value, 0f7FFFFFFF;";
    if (has("takes_root"))
        return "mul.f32 value, value, sum;\nlg2.approx.f32 value, value;\nsqrt.rn.f32 value, "
               "value;";
    if (has("unknown_in_f64") && key->is_f64)
        return "wgmma.fence.sync.aligned;";
    return is_wrong ? "add.f32 value, value, value;" : "";
}

static ptxrt_status emit_ptx(const void *key, uint32_t key_bytes, const ptxrt_target *target,
                             ptxrt_host *host)
{
    const variant *chosen = key;
    unsigned size = chosen->is_f64 ? 8 : 4;
    unsigned step = has("overrun_in_f64") && chosen->is_f64 ? 16 : size;
    const char *load = chosen->is_f64 ? "ld.global.f64 wide, [at];\ncvt.rn.f32.f64 value, wide;"
                                      : "ld.global.f32 value, [at];";
    const char *store = chosen->is_f64 ? "cvt.f64.f32 wide, value;\nst.global.f64 [at], wide;"
                                       : "st.global.f32 [at], value;";
    char text[4096];

    (void)key_bytes;
    if (has("emit_fails"))
        return refuse(host, "the generator is out of order");
    int length = snprintf(
        text, sizeof text, MODULE,
        has("reads_other_row") ? "not.b32 source, row;\nadd.u32 source, source, rows;"
                               : "mov.u32 source, row;",
        chosen->has_temperature ? "ld.param.u64 at, [temperature];\nmad.wide.u32 at, row, 4, at;\n"
                                  "ld.global.f32 value, [at];\ndiv.rn.f32 rate, rate, value;"
                                : "",
        step, load,
        chosen->has_total && !has("unwritten_total")
            ? "ld.param.u64 at, [total];\nmad.wide.u32 at, row, 4, at;\nst.global.f32 [at], sum;"
            : "",
        step, load, spoil_value(chosen, target), size, store);
    return host->write_ptx(host, text, (size_t)length);
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, describe, validate, emit_ptx,
                                              launch_config};
