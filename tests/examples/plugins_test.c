#include "cases.h"

int main(void)
{
    Suite *suite = suite_create("example plugins on the emulator");

    device_name = "emulator:sm_90";
    add_rmsnorm_cases(suite);
    add_rmsnorm_traffic_cases(suite);
    add_softmax128_cases(suite);
    return run_suite(suite);
}
