/* Places, and the instructions that move bits to and from them. */
#include "instruction.h"
#include "packing.h"

const char *ptx_space_name(ptx_space space)
{
    static const char *const names[] = {[PTX_GLOBAL] = "global",
                                        [PTX_STREAMED] = "global",
                                        [PTX_SHARED] = "shared",
                                        [PTX_CLUSTER_SHARED] = "shared::cluster"};

    return names[space];
}

ptx_place ptx_global(ptx_value address)
{
    return (ptx_place){ptx_typed(address.writer, PTX_U64, address), PTX_GLOBAL, 0};
}

ptx_place ptx_streamed(ptx_value address)
{
    return (ptx_place){ptx_global(address).address, PTX_STREAMED, 0};
}

ptx_place ptx_shared(ptx_writer *w, uint32_t bytes)
{
    ptx_place place = {ptx_compute(w, PTX_U32, "mov.u32", ", shared_bytes", true), PTX_SHARED,
                       (int32_t)w->shared_bytes};

    w->shared_bytes += (bytes + PTX_VECTOR_BYTES - 1) & -PTX_VECTOR_BYTES;
    return place;
}

ptx_place ptx_dynamic_shared(ptx_writer *w)
{
    w->has_dynamic_shared = true;
    return (ptx_place){ptx_compute(w, PTX_U32, "mov.u32", ", dynamic_bytes", true), PTX_SHARED, 0};
}

ptx_place ptx_in_block(ptx_place place, ptx_value block_rank)
{
    place.space = PTX_CLUSTER_SHARED;
    place.address = INSTRUCTION(PTX_U32, "mapa.shared::cluster.u32", place.address, block_rank);
    return place;
}

ptx_place ptx_skip(ptx_place place, int32_t bytes)
{
    place.offset += bytes;
    return place;
}

ptx_place ptx_step(ptx_place place, ptx_value index, int32_t bytes)
{
    ptx_type type = place.address.type;

    if (ptx_is_float(index.type))
        ptx_mistake(index.writer, "an index is %s, not an integer", ptx_type_name(index.type));
    if (type == PTX_U64 && ptx_type_bytes(index.type) == 4 && index.id && bytes > 0)
        place.address =
            INSTRUCTION(type, index.type == PTX_S32 ? "mad.wide.s32" : "mad.wide.u32", index,
                        ptx_constant(index.writer, index.type, bytes), place.address);
    else
        place.address = ptx_fma(ptx_convert(index, type), bytes, place.address);
    return place;
}

/* One instruction on 1, 2 or 4 registers, each holding `word_bytes` of memory. */
static void move(bool is_load, ptx_place place, const ptx_value *words, int count, int word_bytes,
                 ptx_value guard)
{
    const char *vector = count == 4 ? ".v4" : count == 2 ? ".v2" : "";
    const char *type = word_bytes == 8   ? "b64"
                       : word_bytes == 4 ? "b32"
                       : word_bytes == 2 ? "u16"
                                         : "u8";
    ptx_writer *w = place.address.writer;
    char data[96], address[48];
    int length = 0;

    for (int i = 0; i < count; i++)
        length += snprintf(data + length, sizeof data - length, "%s%.16s%s",
                           i ? ", " : (count > 1 ? "{" : ""), SPELL(words[i]),
                           i && i + 1 == count ? "}" : "");
    snprintf(address, sizeof address, "[%.16s+%d]", SPELL(ptx_in_register(place.address)),
             place.offset);
    if (is_load)
        ptx_line(w, LINE_PURE, "%sld.%s%s%s.%s %s, %s", ptx_spell_guard(guard).text,
                 ptx_space_name(place.space), place.space == PTX_STREAMED ? ".L1::no_allocate" : "",
                 vector, type, data, address);
    else
        ptx_line(w, LINE_EFFECT, "%sst.%s%s.%s %s, %s", ptx_spell_guard(guard).text,
                 ptx_space_name(place.space), vector, type, address, data);
}

static ptx_value landing_register(ptx_value fill, ptx_value guard)
{
    ptx_value landing = ptx_new_register(fill.writer, fill.type);

    if (guard.type != PTX_NONE)
        ptx_assign(landing, fill);
    return landing;
}

ptx_value ptx_load(ptx_place place, ptx_type type, ptx_value guard)
{
    ptx_value value = landing_register(ptx_constant(place.address.writer, type, 0), guard);

    move(true, place, &value, 1, (int)ptx_type_bytes(type), guard);
    return value;
}

void ptx_store(ptx_place place, ptx_value value, ptx_value guard)
{
    value = ptx_in_register(value);
    move(false, place, &value, 1, (int)ptx_type_bytes(value.type), guard);
}

static void move_packed(bool is_load, ptx_place place, const ptx_packed *packed, ptx_value guard)
{
    int piece = ptx_piece_bytes(packed);
    int word_bytes = piece < 4 ? piece : (int)ptx_type_bytes(packed->words[0].type);

    for (int i = 0; word_bytes && i < packed->word_count; i += piece / word_bytes)
        move(is_load, ptx_skip(place, i * word_bytes), &packed->words[i], piece / word_bytes,
             word_bytes, guard);
}

static void load_words(ptx_place place, ptx_packed *packed, ptx_type word_type, ptx_value guard,
                       double fill)
{
    ptx_writer *w = place.address.writer;
    uint64_t bits = ptx_repeated_bits(w, packed->dtype, fill);

    for (int i = 0; i < packed->word_count; i++) {
        uint64_t word = word_type == PTX_U64 ? bits : (uint32_t)(bits >> (i % 2 * 32));
        packed->words[i] = landing_register(ptx_constant(w, word_type, word), guard);
    }
    move_packed(true, place, packed, guard);
}

ptx_packed ptx_load_packed(ptx_place place, uint32_t dtype, int count, ptx_value guard, double fill)
{
    ptx_packed packed = ptx_packed_shape(place.address.writer, dtype, count);

    load_words(place, &packed, ptxrt_dtype_bytes(dtype) == 8 ? PTX_U64 : PTX_U32, guard, fill);
    return packed;
}

ptx_packed ptx_load_unfilled(ptx_place place, uint32_t dtype, int count, ptx_value guard)
{
    ptx_writer *w = place.address.writer;
    ptx_packed packed = ptx_packed_shape(w, dtype, count);

    for (int i = 0; i < packed.word_count; i++)
        packed.words[i] = ptx_new_register(w, ptxrt_dtype_bytes(dtype) == 8 ? PTX_U64 : PTX_U32);
    move_packed(true, place, &packed, guard);
    return packed;
}

ptx_packed ptx_load_skewed(ptx_place place, uint32_t dtype, int count, ptx_value guard, double fill)
{
    if (count == 1)
        return ptx_load_packed(place, dtype, count, guard, fill);

    ptx_packed packed = ptx_packed_shape(place.address.writer, dtype, count);
    int piece = ptx_piece_bytes(&packed);

    packed.word_count = (packed.count * (int)ptxrt_dtype_bytes(packed.dtype) + piece) / 4;
    packed.skew = ptx_and(ptx_convert(place.address, PTX_U32), piece - 1);
    /* Neighbouring threads load each other's vectors, which the L1 then serves. */
    place.space = PTX_GLOBAL;
    place.address = ptx_and(place.address, -piece);
    load_words(place, &packed, PTX_U32, guard, fill);
    return packed;
}

void ptx_store_packed(ptx_place place, const ptx_packed *packed, ptx_value guard)
{
    if (packed->skew.writer)
        ptx_mistake(packed->skew.writer, "skewed elements must be unpacked before they are stored");
    move_packed(false, place, packed, guard);
}

ptx_value ptx_load_element(ptx_place place, uint32_t dtype, ptx_value guard, double fill)
{
    ptx_packed packed = ptx_load_packed(place, dtype, 1, guard, fill);
    ptx_value value;

    ptx_unpack(&packed, &value);
    return value;
}

void ptx_store_element(ptx_place place, uint32_t dtype, ptx_value value, ptx_value guard)
{
    ptx_packed packed = ptx_pack(dtype, &value, 1);

    ptx_store_packed(place, &packed, guard);
}
