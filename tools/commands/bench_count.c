/* On the emulator, a call's traffic and instructions are counted. Its time would mean nothing. */
#include "bench.h"
#include "calls/buffers.h"
#include "calls/schema.h"
#include "calls/sparse.h"

#include <ptxrt/emulator.h>
#include <sys/param.h>

/* Past this the emulator takes long enough to look stuck. */
enum { SLOW_ELEMENTS = 1 << 24 };

static json_t *with_traffic(json_t *object, const ptxrt_traffic *traffic, uint64_t sector_bytes)
{
    uint64_t moved = traffic->read_bytes + traffic->written_bytes;

    json_put(object, "read_bytes", json_integer((json_int_t)traffic->read_bytes));
    json_put(object, "written_bytes", json_integer((json_int_t)traffic->written_bytes));
    json_put(object, "wide_share",
             json_real(moved ? (double)traffic->wide_bytes / (double)moved : 0));
    json_put(object, "sector_bytes", json_integer((json_int_t)sector_bytes));
    return object;
}

static int64_t largest_count(const call *request)
{
    int64_t count = 0;

    for (size_t i = 0; i < request->operand_count; i++)
        count = MAX(count, tensor_count(&request->operands[i].host));
    return count;
}

static json_t *describe_operands(call *request, const ptxrt_kernel_spec *kernel,
                                 const ptxrt_emulator_counts *counts)
{
    json_t *operands = json_array();

    for (uint32_t i = 0; i < kernel->operand_count; i++) {
        const operand *item = call_find_operand(request, schema_operand(kernel, i)->name);
        if (item)
            json_add(operands, with_traffic(json_tensor(item->name, &item->host),
                                            &counts->operands[i], counts->operand_sector_bytes[i]));
    }
    return operands;
}

static void add_line(void *profile, uint32_t launch, uint32_t line, uint64_t issues, uint64_t lanes)
{
    while (json_array_size(profile) <= launch)
        json_add(profile, json_array());
    json_add(json_array_get(profile, launch),
             json_pack("[I, I, I]", (json_int_t)line, (json_int_t)issues, (json_int_t)lanes));
}

static bool emulate(const invocation *self, int64_t blocks, json_t *profile,
                    ptxrt_emulator_counts *counts)
{
    const call *request = self->request;
    ptxrt_emulator_options how = {.size = sizeof how,
                                  .flags = PTXRT_EMULATE_SPREAD,
                                  .block_count = blocks,
                                  .profile = profile ? add_line : NULL,
                                  .profile_user = profile};

    return succeeded(ptxrt_emulate(self->device, request->kernel, request->args, request->arg_count,
                                   &how, counts));
}

static bool count_all_blocks(const invocation *self, ptxrt_emulator_counts *counts)
{
    buffers held = {0};

    if (largest_count(self->request) > SLOW_ELEMENTS)
        tell("emulating this many elements takes a while; --blocks N counts only some blocks");
    bool ok = call_load(self->request) && buffers_create(&held, self->device, self->request, 1) &&
              emulate(self, 0, NULL, counts);
    buffers_free(&held);
    return ok;
}

static bool count_some_blocks(const invocation *self, int64_t blocks, json_t *answer,
                              ptxrt_emulator_counts *counts)
{
    json_t *profile = json_array();
    sparse_buffers held;
    bool ok = sparse_buffers_create(&held, self->device, self->request) &&
              emulate(self, blocks, profile, counts);

    sparse_buffers_free(&held);
    json_put(answer, "profile", profile);
    return ok;
}

static uint64_t scratch_sector_bytes(const ptxrt_emulator_counts *counts)
{
    uint64_t bytes = counts->sector_bytes;

    for (size_t i = 0; i < PTXRT_MAX_OPERANDS; i++)
        bytes -= counts->operand_sector_bytes[i];
    return bytes;
}

bool bench_count(const invocation *self, const ptxrt_report *plan, json_t *answer)
{
    ptxrt_emulator_counts counts = {.size = sizeof counts};
    int64_t blocks = 0;

    if (!options_count(&self->typed, OPTION_BLOCKS, INT32_MAX, &blocks) ||
        !(blocks ? count_some_blocks(self, blocks, answer, &counts)
                 : count_all_blocks(self, &counts)))
        return false;
    with_traffic(answer, &counts.total, counts.sector_bytes);
    json_put(answer, "bank_conflicts", json_integer((json_int_t)counts.bank_conflicts));
    json_put(answer, "instructions", json_integer((json_int_t)counts.instructions));
    json_put(answer, "warp_instructions", json_integer((json_int_t)counts.warp_instructions));
    json_put(answer, "elements", json_integer(largest_count(self->request)));
    json_put(answer, "blocks", blocks ? json_integer(blocks) : json_null());
    json_put(answer, "operands", describe_operands(self->request, plan->provider->spec, &counts));
    json_put(answer, "scratch",
             with_traffic(json_object(), &counts.scratch, scratch_sector_bytes(&counts)));
    return true;
}

static long long bytes_moved(const json_t *traffic)
{
    return json_integer_at(traffic, "read_bytes") + json_integer_at(traffic, "written_bytes");
}

static void print_traffic(const char *name, const json_t *traffic)
{
    printf("%-12s %13lld %13lld %13lld %11.3f\n", name, json_integer_at(traffic, "read_bytes"),
           json_integer_at(traffic, "written_bytes"), json_integer_at(traffic, "sector_bytes"),
           json_number_at(traffic, "wide_share"));
}

/* A ratio to the whole call's size would mislead when only some blocks ran. */
static void print_totals(const json_t *answer)
{
    long long blocks = json_integer_at(answer, "blocks");
    long long least = json_integer_at(answer, "least_bytes");
    long long elements = json_integer_at(answer, "elements");
    long long instructions = json_integer_at(answer, "instructions");

    printf("launches        %lld", json_integer_at(answer, "launches"));
    if (blocks)
        printf(", of which only %lld block%s ran", blocks, plural(blocks));
    printf("\nleast bytes     %lld\n", least);
    printf("bytes moved     %lld", bytes_moved(answer));
    if (least && !blocks)
        printf(", %.3f times the least", (double)bytes_moved(answer) / (double)least);
    printf("\nbank conflicts  %lld\n", json_integer_at(answer, "bank_conflicts"));
    printf("instructions    %lld", instructions);
    if (elements && !blocks)
        printf(", %.1f an element", (double)instructions / (double)elements);
}

void bench_print_counts(const json_t *answer)
{
    const json_t *scratch = json_object_get(answer, "scratch"), *item;
    size_t index;

    print_totals(answer);
    printf("\n\n%-12s %13s %13s %13s %11s\n", "OPERAND", "READ", "WRITTEN", "SECTOR BYTES",
           "WIDE SHARE");
    json_array_foreach (json_object_get(answer, "operands"), index, item)
        print_traffic(json_text_at(item, "name"), item);
    if (bytes_moved(scratch))
        print_traffic("(scratch)", scratch);
    print_traffic("(total)", answer);
    puts("\nThe emulator gives counts; only a GPU gives a time.");
}
