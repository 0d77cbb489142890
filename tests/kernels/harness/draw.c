#include "draw.h"

#include <math.h>
#include <stdio.h>

line_text with_dtype(const char *line, int dtype)
{
    line_text out;

    call_expand(out.text, line, ptxrt_dtype_name(dtype), "");
    return out;
}

drawn_shape random_shape(uint64_t *seed, int64_t most_elements)
{
    static const int ranks[] = {1, 2, 2, 2, 3, 3, 4, 5};
    static const int spans[] = {4, 4, 12, 40, 300, 3000, 30000};
    drawn_shape shape = {.rank = RANDOM_ITEM(seed, ranks)};
    int first = (int)random_below(seed, shape.rank), length = 0;

    for (int i = 0; i < shape.rank; i++) {
        int64_t span = RANDOM_ITEM(seed, spans);
        int64_t size = 1 + (int64_t)random_below(seed, span < most_elements ? span : most_elements);
        size = size >= 8 && random_below(seed, 2) ? size & -8 : size;
        shape.sizes[(first + i) % shape.rank] = size;
        most_elements /= size;
    }
    for (int i = 0; i < shape.rank; i++)
        length += snprintf(shape.text + length, sizeof shape.text - length, "%s%lld", i ? "x" : "",
                           (long long)shape.sizes[i]);
    return shape;
}

const char *random_view(uint64_t *seed, bool is_output)
{
    static const char *const views[] = {"@off1", "@off2",  "@off3,pad2", "@pad8",  "@pad1", "@swap",
                                        "@step", "@flip0", "@flip1",     "@same0", "@same1"};
    size_t count = sizeof views / sizeof views[0] - (is_output ? 2 : 0);

    return random_below(seed, 2) ? "" : views[random_below(seed, count)];
}

void sprinkle_specials(uint64_t *seed, tensor *t)
{
    static const double specials[] = {-INFINITY, INFINITY, NAN, 0.0, -0.0};

    for (uint64_t left = 1 + random_below(seed, 4); left > 0; left--) {
        int64_t index = (int64_t)random_below(seed, t->count);
        tensor_set(t, index, RANDOM_ITEM(seed, specials));
    }
}
