#include "support/process_cases.h"

static void prepare(void)
{
    load_shim();
}

int main(void)
{
    return run_suite(process_suite("process on the emulator", 2, prepare));
}
