/* Matches NAME=VALUE words with the schemas of a kernel's providers. */
#include "call_value.h"
#include "failure.h"
#include "schema.h"

#include <stdlib.h>
#include <string.h>

static bool has_room(const call *request)
{
    return request->arg_count < MAX_ARGS || fail_usage("a call has %d arguments at most", MAX_ARGS);
}

operand *call_find_operand(call *request, const char *name)
{
    for (size_t i = 0; i < request->operand_count; i++)
        if (strcmp(request->operands[i].name, name) == 0)
            return &request->operands[i];
    return NULL;
}

operand *call_add_operand(call *request, const char *name)
{
    const ptxrt_kernel_spec *kernel;

    if (request->operand_count == PTXRT_MAX_OPERANDS) {
        failure_record(EXIT_USAGE, "a call has %d operands at most", PTXRT_MAX_OPERANDS);
        return NULL;
    }
    if (!has_room(request))
        return NULL;

    operand *item = &request->operands[request->operand_count++];
    for (size_t i = 0; (kernel = schema_provider(request->runtime, request->kernel, i)); i++) {
        int index = schema_find_operand(kernel, name);
        if (index < 0)
            continue;
        const ptxrt_operand_spec *spec = schema_operand(kernel, (uint32_t)index);
        item->dtypes |= spec->dtypes;
        item->flags = item->name ? item->flags : spec->flags;
        item->name = spec->name;
    }
    item->arg = &request->args[request->arg_count++];
    *item->arg = ptxrt_tensor(item->name, NULL);
    return item;
}

/* The library's refusal lists the names, and suggests the nearest. */
static bool refuse_name(const call *request, const char *name)
{
    ptxrt_arg unknown = ptxrt_int(name, 0);
    ptxrt_output outputs[PTXRT_MAX_OPERANDS];
    size_t count;

    ptxrt_infer(request->runtime, request->kernel, &unknown, 1, outputs, &count);
    return fail_usage("%s", ptxrt_last_error());
}

/* Providers may differ in an attribute's type or choices, so the first that can read it does. */
static bool parse_named(call *request, const char *name, const char *value)
{
    const ptxrt_kernel_spec *kernel;
    size_t range_count = request->range_count;
    bool known = false;

    for (size_t i = 0; (kernel = schema_provider(request->runtime, request->kernel, i)); i++) {
        int index = schema_find_attribute(kernel, name);
        if (schema_find_operand(kernel, name) >= 0) {
            operand *item = call_add_operand(request, name);
            return (item && parse_operand_value(request, item, value)) ||
                   fail_in("%s=%.200s", name, value);
        }
        if (index < 0)
            continue;
        known = true;
        if (parse_attribute_value(request, schema_attribute(kernel, (uint32_t)index), value)) {
            request->arg_count++;
            return true;
        }
        request->range_count = range_count;
    }
    return known ? fail_in("%s=%.200s", name, value) : refuse_name(request, name);
}

static bool parse_word(call *request, const char *word)
{
    const char *sign = strchr(word, '=');
    bool ok = has_room(request);

    if (!sign || sign == word)
        return fail_usage("'%.200s' is not NAME=VALUE, as in x=input.npy with no spaces", word);
    char *name = allocated(strndup(word, (size_t)(sign - word)));
    for (size_t i = 0; ok && i < request->arg_count; i++)
        if (strcmp(request->args[i].name, name) == 0)
            ok = fail_usage("%s is given twice", name);
    ok = ok && parse_named(request, name, sign + 1);
    free(name);
    return ok;
}

/* Takes over `kernel`. */
static call *parse_words(const ptxrt_runtime *runtime, char *kernel, const options *typed,
                         int first_word)
{
    call *request = allocated(calloc(1, sizeof *request));
    const ptxrt_kernel_info *first;
    bool ok = succeeded(ptxrt_kernel_find(runtime, kernel, 0, &first));

    request->runtime = runtime;
    request->kernel = kernel;
    request->dtype = typed->dtype;
    for (int i = first_word; ok && i < typed->word_count; i++)
        ok = parse_word(request, typed->words[i]);
    if (ok)
        return request;
    call_destroy(request);
    return NULL;
}

call *call_parse(const ptxrt_runtime *runtime, const options *typed)
{
    if (typed->word_count == 0 || strchr(typed->words[0], '=')) {
        failure_record(EXIT_USAGE, "name a kernel first; 'ptxrt kernels' lists them");
        return NULL;
    }
    return parse_words(runtime, text_of("%s", typed->words[0]), typed, 1);
}

call *call_parse_example(const ptxrt_runtime *runtime, const ptxrt_kernel_info *kernel,
                         const char *example)
{
    char *line = text_of("%s", example);
    call *request = NULL;
    word_list words;
    options typed;

    if (words_split(line, &words) && options_parse(words.count, words.at, &typed) &&
        options_allow(&typed, OPTION_BIT(OPTION_DTYPE), "an example"))
        request = parse_words(runtime, text_of("%s/%s", kernel->plugin->name, kernel->spec->name),
                              &typed, 0);
    if (request)
        request->line = line;
    else
        free(line);
    return request;
}

void call_destroy(call *request)
{
    if (!request)
        return;
    for (size_t i = 0; i < request->operand_count; i++) {
        operand *item = &request->operands[i];
        if (item->stream && item->stream != stdin)
            fclose(item->stream);
        tensor_free_data(&item->host);
    }
    free(request->kernel);
    free(request->line);
    free(request);
}
