/* The block formats of GGUF. A block starts on a 2-byte boundary, and its scales are f16. */
#include "linear.h"

enum { EACH_BYTE = 0x01010101, CODE_BASE = 128 };

#define permute(low, high, selector) ptx_apply("permute", low, high, PTX_OPERAND(selector))

static ptx_value read_two_bytes(ptx_place at, int offset)
{
    return ptx_load_unfilled(ptx_skip(at, offset), PTXRT_U16, 1, PTX_ALWAYS).words[0];
}

static ptx_value funnel(ptx_value low, ptx_value high, ptx_value shift)
{
    return ptx_asm(PTX_U32, "shf.r.wrap.b32 $0, $1, $2, $3", low, high, shift);
}

/* Each word moves right by `shift` bits, and any bits fill it. Off the grid of words, each comes
 * from two, the ends touch nothing outside the block, and the shift cannot be negative. */
static void read_words(const block *b, ptx_place at, int count, ptx_value shift, ptx_value *words)
{
    int width = b->alignment / 4;

    for (int i = 0; width && i < count; i += width) {
        ptx_packed some = ptx_load_unfilled(ptx_skip(at, 4 * i), PTXRT_U32, width, PTX_ALWAYS);
        ptx_unpack(&some, words + i);
    }
    for (int i = 0; width && shift.id && i < count; i++)
        words[i] = funnel(words[i], words[i], shift);
    if (width)
        return;
    ptx_value address = ptx_add(at.address, at.offset % 4), bit = ptx_fma(address, 8, shift);
    ptx_place first = {ptx_and(address, ~3U), at.space, at.offset & -4};
    ptx_value low = ptx_load(first, PTX_U32, PTX_ALWAYS), head = read_two_bytes(at, 0);
    for (int i = 0; i < count; i++) {
        ptx_value high = i + 1 < count ? ptx_load(ptx_skip(first, 4 * i + 4), PTX_U32, PTX_ALWAYS)
                                       : read_two_bytes(at, 4 * i + 2);
        words[i] = funnel(low, high, bit);
        low = high;
    }
    if (at.offset == b->start.offset)
        words[0] = ptx_shr(permute(head, read_two_bytes(at, 2), 0x5410), shift);
}

/* Adds a plane's bits to the codes, from bit `lowest` up. */
static void read_plane(const block *b, struct plane p, int lowest, fragment *f)
{
    int count = (p.run < FRAGMENT ? p.run + 3 : FRAGMENT) / 4, layers = 8 / p.bits;
    int parts = (int)ptx_divide_up(p.run, FRAGMENT);
    ptx_value layer = ptx_shr(b->part, ptx_log2_up(parts)), words[QUADS];
    ptx_value index = ptx_mul(ptx_shr(layer, ptx_log2_up(layers)), parts);
    int landing =
        p.run < FRAGMENT || b->alignment >= 4 ? lowest : 0; /* of the bits, once shifted */
    ptx_value shift = ptx_fma(ptx_and(layer, layers - 1), p.bits, -landing);

    index = ptx_add(index, ptx_and(b->part, parts - 1));
    shift = p.run < FRAGMENT ? ptx_constant(shift.writer, PTX_U32, 0) : shift;
    read_words(b, ptx_skip(ptx_step(b->start, index, FRAGMENT), p.offset), count, shift, words);
    for (int i = 0; i < QUADS; i++) {
        ptx_value word = words[i % count];
        if (p.run == 1) /* a product deals four neighbouring bits out to the four bytes */
            word = ptx_mul(ptx_and(ptx_shr(word, QUAD * i), 15), 0x00204081 << lowest);
        else if (p.run < FRAGMENT)
            word = ptx_shr(word, i / count * p.bits);
        word = ptx_and(word, ((1U << p.bits) - 1) * EACH_BYTE << landing);
        if (lowest)
            word = landing ? ptx_or(f->quads[i].words[0], word)
                           : ptx_fma(word, 1 << lowest, f->quads[i].words[0]);
        f->quads[i] = (ptx_packed){PTXRT_I8, QUAD, 1, {word}};
    }
}

static void read_one_scale(const block *b, fragment *f)
{
    f->scales[0] = f->scales[1] = ptx_load_element(b->start, PTXRT_F16, PTX_ALWAYS, 0);
}

/* Each fragment multiplies both by six bits of its own. The first four have those in the bytes of
 * two words. The rest have the spare bits there, above a nibble of a third. */
static void read_scale_and_minimum(const block *b, fragment *f)
{
    ptx_value words[4], pair[2], factors[2];

    read_words(b, b->start, 4, ptx_constant(b->part.writer, PTX_U32, 0), words);
    ptx_value selector = ptx_fma(ptx_and(b->part, 3), 0x11, 0x40);
    ptx_value bytes = permute(words[1], words[2], selector), early = ptx_and(bytes, 0x3f3f);
    ptx_value nibbles = ptx_and(permute(words[3], ptx_shr(words[3], 4), selector), 0x0f0f);
    ptx_value late = ptx_or(nibbles, ptx_and(ptx_shr(bytes, 2), 0x3030));

    ptx_unpack(&(ptx_packed){PTXRT_U8, 2, 1, {ptx_select(ptx_lt(b->part, 4), early, late)}},
               factors);
    ptx_unpack(&(ptx_packed){PTXRT_F16, 2, 1, {words[0]}}, pair);
    f->scales[0] = f->scales[1] = ptx_mul(pair[0], ptx_convert(factors[0], PTX_F32));
    f->minimum = ptx_mul(pair[1], ptx_convert(factors[1], PTX_F32));
}

/* After 192 bytes of codes come a signed factor for each 16, and then the scale. */
static void read_half_scales(const block *b, fragment *f)
{
    ptx_value scale = ptx_load_element(ptx_skip(b->start, 208), PTXRT_F16, PTX_ALWAYS, 0);
    ptx_value factors = read_two_bytes(ptx_step(b->start, b->part, 2), 192);

    ptx_unpack(&(ptx_packed){PTXRT_I8, 2, 1, {factors}}, f->scales);
    for (int i = 0; i < 2; i++)
        f->scales[i] = ptx_mul(scale, ptx_convert(f->scales[i], PTX_F32));
}

const char *const format_names[] = {"none", "q8_0", "q4_0", "q5_0", "q4_k", "q5_k", "q6_k", NULL};
const format formats[] = {
    {1, 1, .cost = 17},
    {32, 34, 0, 14, read_one_scale, .low = {2, 32, 8}},
    {32, 18, 8, 11, read_one_scale, .low = {2, 16, 4}},
    {32, 22, 16, 17, read_one_scale, .low = {6, 16, 4}, .high = {2, 1, 1}},
    {256, 144, 0, 14, read_scale_and_minimum, .low = {16, 32, 4}},
    {256, 176, 0, 18, read_scale_and_minimum, .low = {48, 32, 4}, .high = {16, 32, 1}},
    {256, 210, 32, 18, read_half_scales, .low = {0, 64, 4}, .high = {128, 32, 2}},
};

/* Codes of eight bits are signed. */
void decode(const format *form, const block *b, fragment *f)
{
    f->zero = form->low.bits < 8 ? CODE_BASE + form->zero : 0;
    form->read_scales(b, f);
    read_plane(b, form->low, 0, f);
    if (form->high.bits)
        read_plane(b, form->high, form->low.bits, f);
}

/* One instruction puts an unsigned code into the fraction of CODE_BASE, and so adds the two. */
ptx_value code_of(const fragment *f, int quad, ptx_value column)
{
    ptx_value word = f->quads[quad].words[0];

    if (f->zero)
        return ptx_reinterpret(
            permute(word, ptx_c_integer(0x43000000), ptx_fma(column, 0x100, 0x7044)), PTX_F32);
    word = permute(word, ptx_c_integer(0), ptx_fma(column, 0x1111, 0x8880));
    return ptx_convert(ptx_reinterpret(word, PTX_S32), PTX_F32);
}

ptx_value value_of(const fragment *f, int column)
{
    ptx_value values[QUAD];

    if (f->zero)
        return code_of(f, column / QUAD, ptx_constant(f->minimum.writer, PTX_U32, column % QUAD));
    ptx_unpack(&f->quads[column / QUAD], values);
    return ptx_convert(values[column % QUAD], PTX_F32);
}
