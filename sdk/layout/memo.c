/* Each thread's latest plans, since a model repeats a few calls at changing addresses. Planning is
 * half of a warm call's work. A recalled plan is the one that would be made again. */
#include "../tune/tuning.h"
#include "plan.h"

#include <string.h>

enum { MEMO_BITS = 3 };

typedef struct memo {
    plan_key key;
    job_plan plan; /* its addresses are counted from the operands' */
} memo;

static _Thread_local memo memos[1 << MEMO_BITS];

static uint64_t pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

void ptx_plan_key(plan_key *key, const ptx_job *job, bool has_tiles, uint32_t candidate,
                  const ptxrt_limits *limits)
{
    uint64_t *word = key->words, hash = 0;
    uint32_t flags = has_tiles | job->writes_first << 1 | job->is_ordered << 2 |
                     job->numbers_rows << 3 | job->limits_rows << 4 | job->is_invariant << 5;

    *word++ = pair(job->outputs, job->per_row);
    *word++ = pair(job->per_column, job->shorter);
    *word++ = pair(job->tables, job->axes);
    *word++ = pair(job->folds << 16 | job->strategy << 8 | flags, candidate);
    *word++ = (uint64_t)job->short_columns;
    *word++ = job->table_strides;
    *word++ = pair(job->wish.threads, job->wish.members);
    *word++ = pair(job->wish.loads, job->wish.blocks);
    *word++ = pair(job->wish.parts, limits->multiprocessors);
    *word++ = pair(limits->shared_bytes_per_block, limits->blocks_per_cluster);
#pragma GCC unroll 10
    for (uint32_t i = 0; i < PTX_JOB_OPERANDS; i++) {
        const ptxrt_operand *operand = job->operands[i];
        if (!operand || operand->state == PTXRT_ABSENT)
            continue;
        hash += *word++ = pair(i << 16 | operand->dtype << 8 | operand->rank,
                               operand->contiguous << 8 | operand->address % SECTOR_BYTES);
        for (uint32_t d = 0; d < operand->rank; d++) {
            hash = 3 * hash + (*word++ = (uint64_t)operand->shape[d]);
            *word++ = (uint64_t)operand->strides[d];
        }
    }
    key->bytes = (uint32_t)((word - key->words) * sizeof *word);
    key->place =
        (uint32_t)((hash + job->options[0]) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - MEMO_BITS));
}

static void copy_plan(job_plan *to, const job_plan *from, const ptx_job *job, int64_t sign)
{
    memcpy(to, from, offsetof(job_plan, arguments) + job_argument_bytes(&from->variant));
    FOR_EACH_BIT (i, from->present)
        to->arguments.addresses[i] += (uint64_t)sign * job->operands[i]->address;
}

bool ptx_plan_recall(const plan_key *key, const ptx_job *job, job_plan *plan)
{
    const memo *kept = &memos[key->place];

    if (kept->key.bytes != key->bytes || memcmp(kept->key.words, key->words, key->bytes) != 0)
        return false;
    copy_plan(plan, &kept->plan, job, 1);
    return true;
}

void ptx_plan_remember(const plan_key *key, const job_plan *plan)
{
    memo *kept = &memos[key->place];

    memcpy(&kept->key, key, offsetof(plan_key, words) + key->bytes);
    copy_plan(&kept->plan, plan, plan->job, -1);
}
