/* The command on a host with no NVIDIA driver. */
#include "scripts.h"

#include <dlfcn.h>

static const script no_driver[] = {
    {"ptxrt --device cuda:0 run copy x=f32:2 y=out.npy", 1, "no NVIDIA driver"},
    {"ptxrt --config /dev/null run copy x=f32:2", 0, "ran on emulator~'auto' takes the emulator"},
    {"ptxrt --config /dev/null emit copy x=f32:2", 0, ".entry copy"},
    {"ptxrt --config /dev/null devices", 0, "emulator~cuda is unavailable~default device: auto"},
    {"printf '[device]\\ndefault = cuda:0\\n' >test.conf; ptxrt run copy x=f32:2 y=out.npy", 1,
     "no NVIDIA driver"},
    {"printf '[device]\\ndefault = cuda:0\\n' >test.conf; ptxrt emit copy x=f32:2", 0,
     ".target sm_90~planning for target:sm_90"},
    {"fake_ptxas :; ptxrt check \"$SAMPLE\"", 0, "gpu~skipped: no NVIDIA driver~no findings"},
    /* Neither "auto" nor a default of the emulator lets a host pass without its GPU. */
    {"ptxrt selftest", 1, "device ~FAILED~no NVIDIA driver~no GPU was tested"},
    {"ptxrt selftest --device auto", 1, "device ~FAILED~no NVIDIA driver"},
    /* A driver that is there and broken is an error, not a reason to emulate. */
    {"cp \"$SAMPLE\" libcuda.so.1; LD_LIBRARY_PATH=$PWD ptxrt --device auto run copy x=f32:2 "
     "y=out.npy",
     1, "libcuda.so.1"},
    {"cp \"$SAMPLE\" libcuda.so.1; LD_LIBRARY_PATH=$PWD ptxrt devices", 1, "does not work"},
};

SCRIPT_TEST(no_driver)

int main(void)
{
    if (dlopen("libcuda.so.1", RTLD_LAZY))
        return skip_suite("this host has an NVIDIA driver");
    Suite *suite = suite_create("no driver");

    ADD_SCRIPTS(suite, no_driver);
    return run_suite(suite);
}
