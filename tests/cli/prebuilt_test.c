/* <ptxrt/sdk/prebuilt.h>, through the command. .ci/triton tries it on Triton's own PTX. */
#include "scripts.h"

#define ADDED "cat \"$BUILD/tests/cli/.libs/prebuilt_plugin.so\" >plugins/prebuilt.so; "
#define RUN(arguments) ADDED "ptxrt run affine " arguments
#define EXPLAIN(arguments) ADDED "ptxrt explain affine " arguments
#define WITH_FAULT(fault) "export PREBUILT_FAULT=" fault "; " EXPLAIN("x=f32:3x50")

static const script calls[] = {
    {ADDED "fake_ptxas :; ptxrt check plugins/prebuilt.so", 0, "variations passed~no findings"},
    {RUN("x=f32:2x3x1=2 weight=f32:1=3 scale=0.25 shift=-4 negate=true y=- sizes=- --json"), 0,
     "'shape':[2,3,1]~2.5,2.5,2.5,2.5,2.5,2.5~'dtype':'i64','shape':[2,3]~12,12,12,12,12,12"},
    {RUN("x=f32:0x5 --json"), 0, "'shape':[0,5]"},
    {EXPLAIN("x=f32:5x33 --json"), 0, "'affine'~'grid':[5,2,1],'block':[32,1,1]"},
    {EXPLAIN("x=f32:5x16 --json"), 0, "'affine_short'"},
    {EXPLAIN("x=f32:5x20 --json"), 0, "'affine'"},
    {EXPLAIN("x=f32:5x15 --json"), 0, "'affine'"},
    {EXPLAIN("x=f32:5x16 weight=f32:16+1 --json"), 0, "'affine'"},
    {ADDED "ptxrt plugins", 0, "prebuilt ~2.5"},
};

static const script refusals[] = {
    {EXPLAIN("x=f32:"), 1, "no scalar"},
    {EXPLAIN("x=f32:65536x32768"), 1, "at most 2147483647 elements"},
    {EXPLAIN("x=f32:2097121"), 1, "more blocks than a grid holds"},
    {EXPLAIN("x=f32:3x5/8,1"), 1, "no module suits~contiguous"},
    {EXPLAIN("x=f32:3x5 weight=f32:3"), 1, "weight must be f32, of shape [5]"},
    {EXPLAIN("x=f32:3x5 weight=f16:5"), 1, "weight must be f32"},
    {EXPLAIN("x=f32:3x5 shift=2147483648"), 1, "parameter 3 cannot hold"},
    {EXPLAIN("x=f32:3x5 --target sm_70"), 1, "cannot run PTX 8.0 for sm_75"},
    {WITH_FAULT("new_ptx"), 1, "cannot run PTX 12.7"},
    {WITH_FAULT("one_sm") " --target sm_90", 0, "affine"},
    {WITH_FAULT("one_sm") " --target sm_100", 1, "cannot run PTX 8.0 for sm_90"},
    {WITH_FAULT("float_shift"), 1, "parameter 3 cannot hold"},
    {WITH_FAULT("struct"), 1, "parameter 3 cannot hold"},
    {WITH_FAULT("narrow_address"), 1, "parameter 5 cannot hold"},
    {WITH_FAULT("no_ptx"), 1, "the table has 10 parameters, and the entry affine has 0"},
    {WITH_FAULT("no_entry"), 1, "the entry affin has 0"},
    {WITH_FAULT("bad_index"), 1, "index of parameter 1 is not in the schema"},
};

SCRIPT_TEST(calls)
SCRIPT_TEST(refusals)

int main(void)
{
    Suite *suite = suite_create("prebuilt kernels");

    ADD_SCRIPTS(suite, calls);
    ADD_SCRIPTS(suite, refusals);
    return run_suite(suite);
}
