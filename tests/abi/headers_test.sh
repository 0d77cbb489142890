#!/bin/sh
# Each public header is clean, strict C11, with no feature macro.
set -eu
# shellcheck source=tests/abi/headers.sh
. "$SOURCE_DIR/tests/abi/headers.sh"

# shellcheck disable=SC2086 # a command with its flags
compile_each_header $TEST_CC -std=c11 -Wstrict-prototypes
# shellcheck disable=SC2086
run_dense $TEST_CC -std=c11
