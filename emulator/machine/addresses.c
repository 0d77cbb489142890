/* From an address in any state space to host memory, with every check on the way. */
#include "machine.h"

#include <inttypes.h>

enum { WIDE_BYTES = 16 };

static const char *verb(const access *wanted)
{
    if (wanted->kind == MBARRIER)
        return "mbarrier operation";
    return wanted->kind == LOAD ? "load" : wanted->kind == ATOMIC ? "atomic" : "store";
}

static bool holds(const region *r, uint64_t address, uint64_t bytes)
{
    return r->bytes >= bytes && address - r->address <= r->bytes - bytes;
}

static bool permits(const region *r, access_kind kind)
{
    return kind == LOAD ? r->readable : r->writable;
}

static const region *nearest_region(const launch *job, uint64_t address)
{
    const region *nearest = NULL;
    uint64_t least = UINT64_MAX;

    for (const region *r = job->regions; r < job->regions + job->region_count; r++) {
        uint64_t distance = address < r->address   ? r->address - address
                            : holds(r, address, 1) ? 0
                                                   : address - r->address - r->bytes + 1;

        if (distance < least) {
            least = distance;
            nearest = r;
        }
    }
    return nearest;
}

static _Noreturn void report_place(warp *w, const access *wanted, unsigned lane, uint64_t address,
                                   const char *name, uint64_t start, uint64_t bytes)
{
    bool is_misaligned = address % wanted->alignment;

    fault(w, wanted->in, lane,
          is_misaligned ? CUDA_ERROR_MISALIGNED_ADDRESS : CUDA_ERROR_ILLEGAL_ADDRESS,
          "%s %s of %u bytes at offset %" PRId64 " of '%.64s', which has %" PRIu64 " bytes",
          is_misaligned ? "misaligned" : "out-of-bounds", verb(wanted), wanted->bytes,
          (int64_t)(address - start), name, bytes);
}

static _Noreturn void report_stray(warp *w, const access *wanted, unsigned lane, uint64_t address,
                                   const char *space)
{
    fault(w, wanted->in, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
          "out-of-bounds %s of %u bytes at %s address 0x%" PRIx64, verb(wanted), wanted->bytes,
          space, address);
}

static _Noreturn void report_global(warp *w, const access *wanted, unsigned lane, uint64_t address)
{
    const region *r =
        w->cluster->job->region_count ? nearest_region(w->cluster->job, address) : NULL;

    if (!r)
        report_stray(w, wanted, lane, address, "global");
    if (address % wanted->alignment || !holds(r, address, wanted->bytes))
        report_place(w, wanted, lane, address, r->name, r->address, r->bytes);
    fault(w, wanted->in, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
          "%s at offset %" PRIu64 " of '%s', which is not %s", verb(wanted), address - r->address,
          r->name, wanted->kind == LOAD ? "readable" : "writable");
}

static void count_traffic(region *r, const access *wanted, unsigned lane_count)
{
    uint64_t bytes = (uint64_t)wanted->bytes * lane_count;

    r->read_bytes += wanted->kind != STORE ? bytes : 0;
    r->written_bytes += wanted->kind != LOAD ? bytes : 0;
    r->wide_bytes += wanted->bytes >= WIDE_BYTES ? bytes : 0;
}

static inline void check_inside(warp *w, const access *wanted, unsigned lane, uint64_t address,
                                const variable *inside)
{
    if ((address & (wanted->alignment - 1)) || address < inside->address ||
        address + wanted->bytes > inside->address + inside->bytes)
        report_place(w, wanted, lane, address, inside->name, inside->address, inside->bytes);
}

static uint8_t *resolve_in_module(warp *w, const access *wanted, unsigned lane, state_space space,
                                  uint64_t address)
{
    const program *module = w->cluster->kernel->program;
    const layout *all = space == GLOBAL ? &module->globals : &module->constants;
    uint64_t index =
        space == GLOBAL ? (address - GLOBAL_VARIABLES) >> GLOBAL_SHIFT : address >> VARIABLE_SHIFT;

    if (index >= all->count)
        report_stray(w, wanted, lane, address, space == GLOBAL ? "global" : "const");

    const variable *inside = &all->variables[index];
    check_inside(w, wanted, lane, address, inside);
    if (space == CONSTANT && wanted->kind != LOAD)
        fault(w, wanted->in, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
              "%s in constant '%.64s', which is not writable", verb(wanted), inside->name);
    return inside->storage + (address - inside->address);
}

static uint8_t *resolve_global(warp *w, const access *wanted, unsigned lane, uint64_t address)
{
    const launch *job = w->cluster->job;
    region *r = NULL;

    if (!(w->independent & LANE(lane)))
        fault(w, wanted->in, lane, CUDA_ERROR_LAUNCH_FAILED,
              "global %s before griddepcontrol.wait in a dependent launch", verb(wanted));
    if (address >> 56 == GLOBAL_VARIABLES >> 56)
        return resolve_in_module(w, wanted, lane, GLOBAL, address);
    for (size_t i = 0; i < job->region_count && !r; i++)
        if (permits(&job->regions[i], wanted->kind) &&
            holds(&job->regions[i], address, wanted->bytes))
            r = &job->regions[i];
    if (!r || (address & (wanted->alignment - 1)))
        report_global(w, wanted, lane, address);
    if (r->written) {
        uint8_t *flags = r->written + (address - r->address);

        if (wanted->kind != STORE && memchr(flags, 0, wanted->bytes))
            fault(w, wanted->in, lane, CUDA_ERROR_LAUNCH_FAILED,
                  "%s of unwritten memory at offset %" PRIu64 " of '%s'", verb(wanted),
                  address - r->address, r->name);
        memset(flags, 1, wanted->bytes);
    }
    count_traffic(r, wanted, 1);
    if (job->counts_requests)
        count_sector(&w->cluster->request, r, address);
    return (uint8_t *)(uintptr_t)address;
}

/* The usual case: every lane is aligned and inside one region that needs no further check. */
static bool resolve_together(warp *w, const access *wanted, lane_mask lanes, const uint64_t *base,
                             uint64_t offset, uint8_t *host[LANES])
{
    const launch *job = w->cluster->job;
    uint64_t low = UINT64_MAX;
    uint64_t high = 0;
    uint64_t set_bits = 0;
    unsigned count = 0;

    for (EACH_LANE(lane, lanes)) {
        uint64_t address = base[lane] + offset;

        low = address < low ? address : low;
        high = address > high ? address : high;
        set_bits |= address;
        host[lane] = (uint8_t *)(uintptr_t)address;
        count++;
    }
    if ((set_bits & (wanted->alignment - 1)) || (lanes & ~w->independent))
        return false;
    for (size_t i = 0; i < job->region_count; i++) {
        region *r = &job->regions[i];

        if (!permits(r, wanted->kind) || high < r->address || low >= r->address + r->bytes)
            continue;
        if (r->written || !holds(r, low, wanted->bytes) || !holds(r, high, wanted->bytes))
            return false;
        count_traffic(r, wanted, count);
        for (EACH_LANE(lane, job->counts_requests ? lanes : 0))
            count_sector(&w->cluster->request, r, base[lane] + offset);
        return true;
    }
    return false;
}

static inline const variable *find_variable(warp *w, const access *wanted, unsigned lane,
                                            state_space space, uint64_t address)
{
    const cluster *c = w->cluster;
    const layout *all = &c->kernel->spaces[space];
    uint64_t index = address >> VARIABLE_SHIFT;

    if (index >= all->count)
        report_stray(w, wanted, lane, address, space == PARAM ? "param" : "shared");

    const variable *found =
        space == SHARED && index == DYNAMIC_SHARED ? &c->dynamic_shared : &all->variables[index];
    check_inside(w, wanted, lane, address, found);
    return found;
}

static void visit_block(warp *w, const access *wanted, unsigned lane, block *owner)
{
    if (!w->waits)
        fault(w, wanted->in, lane, CUDA_ERROR_LAUNCH_FAILED,
              "remote shared %s before the cluster's first barrier: rank %u may not have started",
              verb(wanted), owner->rank);
    if (!owner->live_warps)
        fault(w, wanted->in, lane, CUDA_ERROR_LAUNCH_FAILED,
              "remote shared %s, but the block of rank %u has exited", verb(wanted), owner->rank);
    if (w->arrivals >= owner->visit_phase) {
        owner->visit_phase = w->arrivals + 1;
        owner->last_visit = (event){w, wanted->in, lane, w->time};
    }
}

static inline shared_place find_shared(warp *w, const access *wanted, unsigned lane,
                                       uint64_t address)
{
    block *owner = w->block;

    if (wanted->address->bits == 32)
        address = (uint32_t)address;
    if (address >> RANK_SHIFT) {
        uint64_t rank = (address >> RANK_SHIFT) - 1;

        if (rank >= w->cluster->block_count || (wanted->space == SHARED && rank != owner->rank))
            report_stray(w, wanted, lane, address, "shared");
        owner = &w->cluster->blocks[rank];
        address &= low_bits(RANK_SHIFT);
    }

    const variable *inside = find_variable(w, wanted, lane, SHARED, address);
    return (shared_place){owner, inside, inside->offset + (address - inside->address)};
}

shared_place locate_shared(warp *w, const access *wanted, unsigned lane)
{
    const operand *given = wanted->address;
    uint64_t address = lane_value(w, given, lane) + (given->kind == REGISTER ? given->value : 0);

    return find_shared(w, wanted, lane,
                       address - (wanted->space == GENERIC ? window_of(SHARED) : 0));
}

static uint8_t *resolve_shared(warp *w, const access *wanted, unsigned lane, uint64_t address)
{
    shared_place place = find_shared(w, wanted, lane, address);

    if (place.owner != w->block)
        visit_block(w, wanted, lane, place.owner);
    check_shared_access(w, wanted, lane, &place);
    w->cluster->request.shared_lanes |= LANE(lane);
    if (w->cluster->job->counts_requests)
        note_shared_word(&w->cluster->request, lane, place.owner->rank, place.offset);
    return place.owner->shared + place.offset;
}

static uint8_t *resolve_local(warp *w, const access *wanted, unsigned lane, uint64_t address)
{
    variable inside;
    uint8_t *storage = find_local(w, lane, address, &inside);

    if (!storage)
        report_stray(w, wanted, lane, address, "local");
    check_inside(w, wanted, lane, address, &inside);
    return storage + (address - inside.address);
}

static uint8_t *resolve_parameter(warp *w, const access *wanted, unsigned lane, uint64_t address)
{
    const variable *inside = find_variable(w, wanted, lane, PARAM, address);

    if (wanted->kind != LOAD)
        fault(w, wanted->in, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
              "%s in parameter '%.64s', which is not writable", verb(wanted), inside->name);
    return w->cluster->job->parameters + inside->offset + (address - inside->address);
}

state_space space_of(uint64_t generic)
{
    uint64_t window = (generic - window_of(PARAM)) >> 32;

    return window <= CONSTANT ? (state_space)window : GLOBAL;
}

static uint8_t *resolve_lane(warp *w, const access *wanted, unsigned lane, uint64_t address)
{
    state_space space = wanted->space;

    if (space == GENERIC) {
        space = space_of(address);
        address -= window_of(space);
    }
    if (space == GLOBAL)
        return resolve_global(w, wanted, lane, address);
    if (space == SHARED || space == SHARED_CLUSTER)
        return resolve_shared(w, wanted, lane, address);
    if (wanted->address->bits == 32)
        address = (uint32_t)address;
    if (space == CONSTANT)
        return resolve_in_module(w, wanted, lane, CONSTANT, address);
    return (space == LOCAL ? resolve_local : resolve_parameter)(w, wanted, lane, address);
}

void resolve(warp *w, const access *wanted, lane_mask lanes, uint8_t *host[LANES])
{
    row spare;
    const uint64_t *base = read_row(w, wanted->address, spare);
    uint64_t offset = wanted->address->kind == REGISTER ? wanted->address->value : 0;
    request *asked = &w->cluster->request;

    asked->shared_lanes = 0;
    if (!wanted->extends_request)
        asked->sector_count = 0;
    if (wanted->space >= GLOBAL && resolve_together(w, wanted, lanes, base, offset, host))
        return;
    w->cluster->space->shared_accesses++;
    for (EACH_LANE(lane, lanes))
        host[lane] = resolve_lane(w, wanted, lane, base[lane] + offset);
    if (!asked->shared_lanes)
        return;
    if (w->cluster->job->counts_requests)
        w->cluster->job->counts.bank_conflicts += count_bank_conflicts(asked, wanted->bytes);
    if (wanted->is_strong && (w->cluster->kernel->uses & USES_ORDERING))
        order_through_memory(w, wanted);
}
