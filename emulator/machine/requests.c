/* What one warp's request costs the memory system: sectors of global memory, and passes through
 * the banks of shared memory. Accesses are aligned, so none straddles a sector. */
#include "machine.h"

enum { SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4 };

void count_sector(request *asked, region *r, uint64_t address)
{
    uint64_t sector = address / SECTOR_BYTES;

    /* Lanes mostly climb, and then there is nothing to search. */
    if (!asked->sector_count || sector > asked->highest_sector)
        asked->highest_sector = sector;
    else
        for (unsigned i = asked->sector_count; i--;)
            if (asked->sectors[i] == sector)
                return;
    asked->sectors[asked->sector_count++] = sector;
    r->sector_bytes += SECTOR_BYTES;
}

void note_shared_word(request *asked, unsigned lane, uint32_t rank, uint32_t offset)
{
    asked->shared_words[lane] = rank << RANK_SHIFT | offset / BANK_BYTES;
}

/* Each distinct word of a bank takes a pass. Lanes that want the same word share one. */
static unsigned count_passes(const uint32_t *words, lane_mask lanes)
{
    uint8_t passes[MAX_CLUSTER_BLOCKS][BANKS] = {{0}};
    unsigned most = 1;

    for (EACH_LANE(lane, lanes)) {
        uint8_t *bank = &passes[words[lane] >> RANK_SHIFT][words[lane] % BANKS];
        bool is_new = true;

        for (EACH_LANE(earlier, *bank ? lanes & (LANE(lane) - 1) : 0))
            is_new &= words[earlier] != words[lane];
        *bank += is_new;
        most = *bank > most ? *bank : most;
    }
    return most;
}

/* A pass moves 128 bytes, so 8-byte accesses go by half warps and 16-byte ones by quarters. */
unsigned count_bank_conflicts(const request *asked, uint32_t bytes)
{
    unsigned together = bytes > BANK_BYTES ? BANKS * BANK_BYTES / bytes : LANES;
    unsigned conflicts = 0;

    for (unsigned first = 0; first < LANES; first += together)
        conflicts +=
            count_passes(asked->shared_words, asked->shared_lanes & low_bits(together) << first) -
            1;
    return conflicts;
}
