/* ptxrt check. A stand-in for ptxas keeps these quick, and the same on every host. */
#include "scripts.h"

#define CHECK_FILE(path) "fake_ptxas :; cat \"$BUILD/" path ".so\" >p.so; ptxrt check p.so"
#define BUILT_IN(name)                                                                             \
    {                                                                                              \
        CHECK_FILE("libcore/.libs/ptxrt/1/" name), 0, "refusals   passed~no findings"              \
    }
#define BAD_PLUGIN(name, finding)                                                                  \
    {                                                                                              \
        CHECK_FILE("tests/bad_plugins/.libs/" name), 1, finding "~remedy:"                         \
    }
#define WITH_FAULT(fault) "fake_ptxas :; SAMPLE_FAULT=" fault " ptxrt check \"$SAMPLE\""
#define FAULT(fault, finding)                                                                      \
    {                                                                                              \
        WITH_FAULT(fault), 1, finding "~remedy:"                                                   \
    }

static const script sound_plugins[] = {
    BUILT_IN("softmax"),
    BUILT_IN("causal_softmax"),
    BUILT_IN("bias_add"),
    BUILT_IN("reduction"),
    BUILT_IN("sampling"),
    {CHECK_FILE("tests/bad_plugins/.libs/sound"), 0, "no findings"},
    {WITH_FAULT("beyond_subset"), 0, "examples   skipped~pmevent~no findings"},
    {WITH_FAULT("needs_alignment"), 0, "examples   passed: 11 runs~no findings"},
    {WITH_FAULT("updates"), 0, "refusals   passed~no findings"},
    {WITH_FAULT("needs_sm_100"), 0, "examples   passed~refusals   passed~no findings"},
    {"pose_as_gpu; " WITH_FAULT("none"), 0, "ptxas      passed~gpu        passed: 7 runs"},
    {WITH_FAULT("prints") " --json 2>log", 0,
     "{'plugins':[{'path':'~','passed':true,'stages':[{'name':'load','result':'passed','count':1,"
     "'reason':null,'findings':[],'notes':[]},~'findings':0}"},
};

static const script faulty_plugins[] = {
    BAD_PLUGIN("no_symbol", "load       FAILED~ptxrt_plugin_descriptor"),
    BAD_PLUGIN("other_major", "load       FAILED~ABI"),
    BAD_PLUGIN("newer_minor", "load       FAILED~ABI"),
    BAD_PLUGIN("short_struct", "load       FAILED"),
    BAD_PLUGIN("null_function", "load       FAILED"),
    BAD_PLUGIN("bad_schema", "load       FAILED"),
    BAD_PLUGIN("unshaped_output", "load       FAILED~did not shape"),
    BAD_PLUGIN("absurd_launch", "examples   FAILED"),
    BAD_PLUGIN("missing_entry", "examples   FAILED~entry"),
    BAD_PLUGIN("bad_ptx", "examples   FAILED~frobnicate"),
    {"fake_ptxas 'exit 1'; SAMPLE_FAULT=beyond_subset ptxrt check \"$SAMPLE\"", 1,
     "examples   FAILED~pmevent~ptxas      FAILED"},
    BAD_PLUGIN("race", "examples   FAILED~race"),
    BAD_PLUGIN("overrun", "examples   FAILED~line"),
    BAD_PLUGIN("unwritten_output", "examples   FAILED~unwritten output"),
    {"chmod 666 \"$SAMPLE\"; ptxrt check \"$SAMPLE\"", 1, "load       FAILED~world-writable"},
    {"echo text >p.so; ptxrt check p.so", 1, "load       FAILED~purity     skipped"},
};

static const script faults[] = {
    FAULT("no_examples", "it has no examples"),
    FAULT("bad_example", "copy z=f32:3~unknown argument"),
    FAULT("latin1_summary", "not one line of UTF-8"),
    FAULT("runs_nowhere", "it runs nowhere~sm_990"),
    FAULT("crash_in_describe", "describe()~it crashed"),
    FAULT("crash_on_scalar", "refusals   FAILED~but with x=f32:,~it crashed"),
    FAULT("exit", "exited with status 0"),
    {WITH_FAULT("hang") " --timeout 1", 1, "it hung~remedy:~purity     skipped"},
    FAULT("counts_calls", "impure: a variant's key~when the call is repeated"),
    FAULT("stale_state", "impure: the text from emit_ptx()"),
    FAULT("reads_past_rank", "impure~garbage"),
    FAULT("heeds_details", "impure~with wants_details"),
    FAULT("static_buffer", "impure~when another thread calls too"),
    FAULT("race", "examples   FAILED~barrier is missing"),
    FAULT("overrun", "examples   FAILED~line"),
    FAULT("unwritten", "unwritten output: element 149 of y's 150"),
    FAULT("block_order", "race: element 0 of y"),
    FAULT("ignores_strides", "with padded rows~outside the elements of y"),
    FAULT("invalid_strides", "with padded rows~must be contiguous"),
    FAULT("no_reason", "refusals   FAILED~without a reason"),
    FAULT("empty_grid", "refusals   FAILED~but with x=f32:3x0"),
    FAULT("takes_any_size", "refusals   FAILED~8589934592"),
    {WITH_FAULT("race") " --json", 1,
     "'passed':false~'result':'failed'~'findings':[{'place':'copy x=f32:3x50~','problem':'~',"
     "'remedy':'~'result':'skipped','count':0,'reason':'mend~'findings':1}"},
};

static const script surroundings[] = {
    {"fake_ptxas 'echo \"$1\" >>seen'; ptxrt check \"$SAMPLE\" >log && sort -u seen", 0,
     "-arch=sm_75\n-arch=sm_90\n"},
    {"fake_ptxas 'echo line 7: no good >&2; exit 1'; ptxrt check \"$SAMPLE\"", 1,
     "ptxas      FAILED~line 7: no good"},
    {"fake_ptxas 'echo Unsupported .version 8.0 >&2; exit 1'; ptxrt check \"$SAMPLE\"", 0,
     "ptxas      skipped: this ptxas is too old"},
    {"fake_ptxas 'echo \"$*\" >>seen'; cp bin/ptxas bin/nvlink; mkdir tmp; "
     "TMPDIR=tmp ptxrt check \"$SAMPLE\" >log && rmdir tmp && cat seen",
     0, " -c -o ~module.o ~module.ptx\n~module.cubin ~module.o\n"},
    {"fake_ptxas :; echo 'echo undefined reference; exit 1' >>bin/nvlink; ptxrt check \"$SAMPLE\"",
     1, "ptxas      FAILED~undefined reference"},
    {"fake_ptxas 'echo 40 bytes stack frame, 72 bytes spill stores; echo Used 80 registers'; "
     "ptxrt check \"$SAMPLE\"",
     0,
     "ptxas      passed~note:~'bytes' spills 72 bytes and has a stack of 40, at 80 registers~no "
     "findings"},
    {"fake_ptxas :; TMPDIR=absent ptxrt check \"$SAMPLE\"", 0,
     "ptxas      skipped: cannot make a directory in absent"},
    /* The real one, or else a skip that says so. */
    {"ptxrt check \"$SAMPLE\" >log && if command -v ptxas; then grep 'ptxas  *passed' log; "
     "else grep 'skipped: ptxas is not on PATH' log; fi",
     0, ""},
    {"fake_ptxas :; cp \"$SAMPLE\" '$(a) b.so'; : >torn.so; ptxrt check torn.so '$(a) b.so'", 1,
     "./torn.so~FAILED~./$(a) b.so~refusals   passed~1 finding"},
    {"ptxrt check", 2, "name a plugin's file"},
    {"ptxrt check absent.so", 1, "absent.so: No such file"},
    {"ptxrt check \"$SAMPLE\" --timeout 0", 2, "a whole number"},
};

SCRIPT_TEST(sound_plugins)
SCRIPT_TEST(faulty_plugins)
SCRIPT_TEST(faults)
SCRIPT_TEST(surroundings)

int main(void)
{
    Suite *suite = suite_create("check");

    ADD_SCRIPTS(suite, sound_plugins);
    ADD_SCRIPTS(suite, faulty_plugins);
    ADD_SCRIPTS(suite, faults);
    ADD_SCRIPTS(suite, surroundings);
    return run_suite(suite);
}
