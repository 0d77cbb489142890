/* On the emulator, a call's traffic and instructions are counted. Its time would mean nothing. */
#include "bench.h"
#include "calls/buffers.h"
#include "calls/schema.h"

#include <ptxrt/emulator.h>
#include <sys/param.h>

/* Past this the emulator takes long enough to look stuck. */
enum { SLOW_ELEMENTS = 1 << 24 };

static json_t *with_traffic(json_t *object, const ptxrt_traffic *traffic)
{
    uint64_t moved = traffic->read_bytes + traffic->written_bytes;

    json_put(object, "read_bytes", json_integer((json_int_t)traffic->read_bytes));
    json_put(object, "written_bytes", json_integer((json_int_t)traffic->written_bytes));
    json_put(object, "wide_share",
             json_real(moved ? (double)traffic->wide_bytes / (double)moved : 0));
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
            json_add(operands,
                     with_traffic(json_tensor(item->name, &item->host), &counts->operands[i]));
    }
    return operands;
}

bool bench_count(const invocation *self, const ptxrt_report *plan, json_t *answer)
{
    call *request = self->request;
    ptxrt_emulator_counts counts = {.size = sizeof counts};
    buffers held;
    bool ok = buffers_create(&held, self->device, request, 1);

    if (ok && largest_count(request) > SLOW_ELEMENTS)
        tell("emulating this many elements takes a while; fewer rows give much the same ratios");
    ok = ok && succeeded(ptxrt_emulate(self->device, request->kernel, request->args,
                                       request->arg_count, NULL, &counts));
    buffers_free(&held);
    if (!ok)
        return false;
    with_traffic(answer, &counts.total);
    json_put(answer, "instructions", json_integer((json_int_t)counts.instructions));
    json_put(answer, "elements", json_integer(largest_count(request)));
    json_put(answer, "operands", describe_operands(request, plan->provider->spec, &counts));
    json_put(answer, "scratch", with_traffic(json_object(), &counts.scratch));
    return true;
}

static long long bytes_moved(const json_t *traffic)
{
    return json_integer_at(traffic, "read_bytes") + json_integer_at(traffic, "written_bytes");
}

static void print_traffic(const char *name, const json_t *traffic)
{
    printf("%-12s %13lld %13lld %11.3f\n", name, json_integer_at(traffic, "read_bytes"),
           json_integer_at(traffic, "written_bytes"), json_number_at(traffic, "wide_share"));
}

void bench_print_counts(const json_t *answer)
{
    const json_t *scratch = json_object_get(answer, "scratch"), *item;
    long long least = json_integer_at(answer, "least_bytes");
    long long elements = json_integer_at(answer, "elements");
    long long instructions = json_integer_at(answer, "instructions");
    size_t index;

    printf("launches      %lld\n", json_integer_at(answer, "launches"));
    printf("least bytes   %lld\n", least);
    printf("bytes moved   %lld", bytes_moved(answer));
    if (least)
        printf(", %.3f times the least", (double)bytes_moved(answer) / (double)least);
    printf("\ninstructions  %lld", instructions);
    if (elements)
        printf(", %.1f an element", (double)instructions / (double)elements);

    printf("\n\n%-12s %13s %13s %11s\n", "OPERAND", "READ", "WRITTEN", "WIDE SHARE");
    json_array_foreach (json_object_get(answer, "operands"), index, item)
        print_traffic(json_text_at(item, "name"), item);
    if (bytes_moved(scratch))
        print_traffic("(scratch)", scratch);
    print_traffic("(total)", answer);
    puts("\nThe emulator gives counts; only a GPU gives a time.");
}
