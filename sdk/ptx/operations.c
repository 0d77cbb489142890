/* Every operation: its name, its types and its PTX. "ir/node.h" explains the signatures and flags.
 *
 * In a spelling, $0 is the results and $1 to $9 the operands, with $w for all after the first.
 * $t is the type of the signature's t, and $b its bits; $r and $R are those of the result.
 * $n is the node's number, and $x its text. For an access, $s is the space, $c a hint for the
 * cache, and $v the vector and the word. $$ is a dollar sign. */
#include "ir/node.h"

#define ARITHMETIC(integers, floats) integers " $0, $1, $2", floats " $0, $1, $2", NULL
#define INTEGER(opcode) opcode " $0, $1, $2", NULL, NULL
#define LOGIC(opcode) opcode ".b$b $0, $1, $2", NULL, opcode ".pred $0, $1, $2"
#define COMPARISON(test) ARITHMETIC("setp." test ".$t", "setp." test ".$t")
#define FLOAT(spelling) NULL, spelling, NULL
#define ANY(spelling) spelling, spelling, spelling
#define ONLY(spelling) spelling, NULL, NULL
#define FORMULA NULL, NULL, NULL

enum { ACCESS = IR_ORDERED | IR_MEMORY, BRANCH = IR_EFFECT | IR_ORDERED };

/* clang-format off */
const ir_operation ptx_ir_operations[] = {
    [PTX_ADD] = {"add", "ttt", ARITHMETIC("add.$t", "add.rn.$t"), IR_COMMUTES | IR_ZERO_KEEPS},
    [PTX_SUB] = {"sub", "ttt", ARITHMETIC("sub.$t", "sub.rn.$t"), IR_ZERO_KEEPS},
    [PTX_MUL] = {"mul", "ttt", ARITHMETIC("mul.lo.$t", "mul.rn.$t"), IR_COMMUTES | IR_ONE_KEEPS},
    [PTX_MUL_HIGH] = {"mul_high", "ttt", INTEGER("mul.hi.$t"), IR_COMMUTES},
    [PTX_DIV] = {"div", "ttt", ARITHMETIC("div.$t", "div.rn.$t"), IR_ONE_KEEPS},
    [PTX_REM] = {"rem", "ttt", INTEGER("rem.$t"), 0},
    [PTX_MIN] = {"min", "ttt", ARITHMETIC("min.$t", "min.$t"), IR_COMMUTES},
    [PTX_MAX] = {"max", "ttt", ARITHMETIC("max.$t", "max.$t"), IR_COMMUTES},
    [PTX_AND] = {"and", "ttt", LOGIC("and"), IR_COMMUTES | IR_SIGNLESS},
    [PTX_OR] = {"or", "ttt", LOGIC("or"), IR_COMMUTES | IR_SIGNLESS | IR_ZERO_KEEPS},
    [PTX_XOR] = {"xor", "ttt", LOGIC("xor"), IR_COMMUTES | IR_SIGNLESS | IR_ZERO_KEEPS},
    [PTX_SHL] = {"shl", "ttu", INTEGER("shl.b$b"), IR_SIGNLESS | IR_ZERO_KEEPS},
    [PTX_SHR] = {"shr", "ttu", INTEGER("shr.$t"), IR_ZERO_KEEPS},
    [PTX_COPY_SIGN] = {"copy_sign", "ttt", FLOAT("copysign.$t $0, $1, $2"), 0},
    [PTX_EQ] = {"eq", "ptt", COMPARISON("eq"), IR_COMMUTES},
    [PTX_NE] = {"ne", "ptt", ARITHMETIC("setp.ne.$t", "setp.neu.$t"), IR_COMMUTES},
    [PTX_LT] = {"lt", "ptt", COMPARISON("lt"), 0},
    [PTX_LE] = {"le", "ptt", COMPARISON("le"), 0},
    [PTX_GT] = {"gt", "ptt", COMPARISON("gt"), 0},
    [PTX_GE] = {"ge", "ptt", COMPARISON("ge"), 0},
    [IR_FMA] = {"fma", "tttt", "mad.lo.$t $0, $1, $2, $3", "fma.rn.$t $0, $1, $2, $3", NULL, 0},
    [IR_SELECT] = {"select", "tttp", "selp.$t $0, $1, $2, $3", "selp.$t $0, $1, $2, $3", NULL, 0},
    [IR_NOT] = {"not", "tt", "not.b$b $0, $1", NULL, "not.pred $0, $1", IR_SIGNLESS},
    [IR_COPY] = {"copy", "tt", ANY("mov.b$b $0, $1"), 0},
    [IR_RESULT] = {"result", "a", FORMULA, 0},
    [IR_ARGUMENT] = {"argument", "a", ONLY("ld.param.$r $0, [arguments+$n]"), 0},
    [IR_SPECIAL] = {"special", "u", ONLY("mov.u32 $0, %$x"), 0},
    [IR_VARIABLE] = {"variable", "tt", ANY("mov.$t $0, $1"), IR_UNSHARED},
    [IR_ASM] = {"asm", "a*", ONLY(""), IR_MEMORY},
    [IR_COMMENT] = {"comment", "-", ONLY(""), IR_EFFECT},
    /* The operands after a load's address are its fills. */
    [IR_LOAD] = {"load", "aA*", ONLY("ld.$s$c$v $0, [$1+$n]"), ACCESS | IR_UNSHARED},
    [IR_STORE] = {"store", "-A*", ONLY("st.$s$v [$1+$n], $w"), ACCESS | IR_EFFECT},
    [IR_RETURN] = {"return", "-", ONLY("ret"), IR_EFFECT},
    /* A generator unrolls in C, where it can keep count of its registers. */
    [IR_LOOP] = {"loop", "-", ONLY("$$loop$n:\n.pragma \"nounroll\""), IR_EFFECT},
    [IR_REPEAT] = {"repeat", "-p", ONLY("@$1 bra $$loop$n"), BRANCH},
    [IR_LOADS_END] = {"loads_end", "-u", ONLY(""), IR_EFFECT},
    [IR_ELEMENTS] = {"elements", "-uu", ONLY(""), IR_EFFECT},
    [IR_TWINS] = {"twins", "-aa", ONLY(""), IR_EFFECT},

    [IR_READ] = {"read", "a*", FORMULA, 0},
    [IR_READ_ROW] = {"read_row", "aq", FORMULA, 0},
    [IR_HIDE] = {"hide", "aa*", FORMULA, 0},
    [IR_TERM] = {"term", "p*", FORMULA, IR_UNSHARED},
    [IR_ROW_STATE] = {"row_state", "ap", FORMULA, 0},
    [IR_NEAR_STATE] = {"near_state", "ap", FORMULA, 0},
    [IR_NEAR_IS_ROW] = {"near_is_row", "pp", FORMULA, 0},
    [IR_IS_WITHIN] = {"is_within", "pqq", FORMULA, 0},
    [IR_IS_COLUMN] = {"is_column", "pq", FORMULA, 0},
    [IR_COLUMN] = {"column", "a", FORMULA, 0},
    [IR_COLUMNS] = {"columns", "a", FORMULA, 0},
    [IR_ROW_INDEX] = {"row_index", "q", FORMULA, 0},
    [IR_ROW_EXISTS] = {"row_exists", "p", FORMULA, 0},

    /* Arithmetic, which ptx_apply() finds by name. */
    {"neg", "tt", "neg.$t $0, $1", "neg.$t $0, $1", NULL, 0},
    {"abs", "tt", "abs.$t $0, $1", "abs.$t $0, $1", NULL, 0},
    {"floor", "tT", FLOAT("cvt.rmi.$t.$t $0, $1"), 0},
    {"round", "tT", FLOAT("cvt.rni.$t.$t $0, $1"), 0},
    {"round_to_u64", "qT", FLOAT("cvt.rni.u64.$t $0, $1"), 0},
    {"truncate_to_f32", "fT", FLOAT("cvt.rz.f32.$t $0, $1"), 0},
    {"sqrt", "tt", FLOAT("sqrt.rn.$t $0, $1"), 0},
    {"quick_exp2", "ff", ONLY("ex2.approx.ftz.f32 $0, $1"), 0},
    {"quick_log2", "ff", ONLY("lg2.approx.ftz.f32 $0, $1"), 0},
    {"quick_reciprocal", "tt", FLOAT("rcp.approx.ftz.$t $0, $1"), 0},
    {"quick_rsqrt", "ff", ONLY("rsqrt.approx.ftz.f32 $0, $1"), 0},
    {"max_or_nan", "fff", ONLY("max.NaN.f32 $0, $1, $2"), IR_COMMUTES},
    {"min_or_nan", "fff", ONLY("min.NaN.f32 $0, $1, $2"), IR_COMMUTES},
    {"add_pair", "qqq", ONLY("add.rn.f32x2 $0, $1, $2"), 0},
    {"sub_pair", "qqq", ONLY("sub.rn.f32x2 $0, $1, $2"), 0},
    {"mul_pair", "qqq", ONLY("mul.rn.f32x2 $0, $1, $2"), 0},
    {"fma_pair", "qqqq", ONLY("fma.rn.f32x2 $0, $1, $2, $3"), 0},
    {"popc", "ut", ONLY("popc.b$b $0, $1"), 0},
    {"wide_fma", "qttq", ONLY("mad.wide.$t $0, $1, $2, $3"), 0},
    {"permute", "uuuu", ONLY("prmt.b32 $0, $1, $2, $3"), 0},
    {"low_half", "hu", ONLY("cvt.u16.u32 $0, $1"), 0},
    {"from_f16", "fh", ONLY("cvt.f32.f16 $0, $1"), 0},
    {"to_f16", "hf", ONLY("cvt.rn.f16.f32 $0, $1"), 0},
    {"to_f16_pair", "uff", ONLY("cvt.rn.f16x2.f32 $0, $1, $2"), 0},
    {"to_bf16_pair", "uff", ONLY("cvt.rn.bf16x2.f32 $0, $1, $2"), 0},
    {"to_e4m3_pair", "hff", ONLY("cvt.rn.satfinite.e4m3x2.f32 $0, $1, $2"), 0},
    {"to_e5m2_pair", "hff", ONLY("cvt.rn.satfinite.e5m2x2.f32 $0, $1, $2"), 0},
    {"from_e4m3_pair", "uh", ONLY("cvt.rn.f16x2.e4m3x2 $0, $1"), 0},
    {"in_block", "uuu", ONLY("mapa.shared::cluster.u32 $0, $1, $2"), 0},

    /* Conversions, variables and branches. */
    {"convert", "aT", ANY("cvt.$r.$t $0, $1"), 0},
    {"round_to", "aT", ANY("cvt.rn.$r.$t $0, $1"), 0},
    {"truncate_to", "aT", ANY("cvt.rzi.$r.$t $0, $1"), 0},
    {"join", "aAA", ONLY("mov.b$R $0, {$1, $2}"), IR_SIGNLESS},
    {"split", "aT", ANY("mov.b$b $0, $1"), 0},
    {"set", "-tt", ANY("mov.$t $1, $2"), IR_SETS},
    {"accumulate", "-tt", FLOAT("add.rn.$t $1, $1, $2"), IR_SETS},
    {"if", "-p", ONLY("@!$1 bra $$end$n"), BRANCH | IR_OPENS},
    {"unless", "-p", ONLY("@$1 bra $$end$n"), BRANCH | IR_OPENS},
    {"end", "-", ONLY("$$end$n:"), IR_EFFECT | IR_CLOSES},
    {"asm_volatile", "a*", ONLY(""), IR_EFFECT | IR_MEMORY},
    {"schedule_fence", "-p", ONLY("$$fence$n:\n@$1 nanosleep.u32 0\n@$1 bra.uni $$fence$n"), BRANCH},

    /* Memory, and what threads do together. */
    {"static_shared", "u", ONLY("mov.u32 $0, shared_bytes"), 0},
    {"dynamic_shared", "u", ONLY("mov.u32 $0, dynamic_bytes"), 0},
    {"copy_async", "-Uuqu", ONLY("cp.async.ca.shared.global [$1+$2], [$3+$n], $4"), IR_EFFECT | IR_MEMORY},
    {"copy_vector_async", "-Uuqu", ONLY("cp.async.cg.shared.global [$1+$2], [$3+$n], $4"), IR_EFFECT | IR_MEMORY},
    {"prefetch", "-Q", ONLY("prefetch.global.L2 [$1+$n]"), IR_EFFECT},
    {"await_copies", "-", ONLY("cp.async.wait_all"), IR_EFFECT},
    {"atomic_add", "tAt", ONLY("atom.$s.add.$t $0, [$1+$n], $2"), IR_EFFECT | IR_MEMORY},
    {"atomic_min", "tAt", ONLY("atom.$s.min.$t $0, [$1+$n], $2"), IR_EFFECT | IR_MEMORY},
    {"atomic_max", "tAt", ONLY("atom.$s.max.$t $0, [$1+$n], $2"), IR_EFFECT | IR_MEMORY},
    {"shuffle_from", "aUu", ONLY("shfl.sync.idx.b32 $0, $1, $2, $n, 0xffffffff"), IR_UNSHARED | IR_ORDERED},
    {"shuffle_up", "aUu", ONLY("shfl.sync.up.b32 $0, $1, $2, $n, 0xffffffff"), IR_UNSHARED | IR_ORDERED},
    {"shuffle_xor", "aUu", ONLY("shfl.sync.bfly.b32 $0, $1, $2, $n, 0xffffffff"), IR_UNSHARED | IR_ORDERED},
    {"ballot", "up", ONLY("vote.sync.ballot.b32 $0, $1, 0xffffffff"), IR_UNSHARED},
    {"barrier", "-", ONLY("bar.sync 0"), BRANCH},
    {"cluster_arrive", "-", ONLY("barrier.cluster.arrive.relaxed.aligned"), BRANCH},
    {"cluster_wait", "-", ONLY("barrier.cluster.wait.aligned"), BRANCH},
    {"cluster_barrier", "-", ONLY("barrier.cluster.arrive.release.aligned\nbarrier.cluster.wait.acquire.aligned"), BRANCH},
    /* An mbarrier is set up only if a claim names it. */
    {"mbarrier_init", "pu", ONLY("mbarrier.init.shared.b64 [$1+$n], 1"), IR_UNSHARED},
    {"mbarrier_claim", "-p", ONLY(""), IR_EFFECT},
    {"mbarrier_publish", "-", ONLY("fence.mbarrier_init.release.cluster"), IR_EFFECT},
    {"mbarrier_expect", "-uu", ONLY("mbarrier.arrive.expect_tx.shared.b64 _, [$1], $2"), IR_EFFECT},
    {"mbarrier_wait", "puu", ONLY("$$wait$n:\nmbarrier.try_wait.parity.shared.b64 $0, [$1], $2\n@!$0 bra $$wait$n"), BRANCH},
    {"store_async", "-uTuu", ANY("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b$b [$1+$n], $2, [$3+$4]"), BRANCH},
    {"await_previous", "-", ONLY("griddepcontrol.wait"), IR_EFFECT},
    {"release_next", "-", ONLY("griddepcontrol.launch_dependents"), IR_EFFECT},
    {0},
};
/* clang-format on */
