#!/bin/sh
# Each public header is clean, strict C++11.
set -eu
# shellcheck source=tests/abi/headers.sh
. "$SOURCE_DIR/tests/abi/headers.sh"

: "${CXX:=c++}"
if ! command -v "${CXX%% *}" >/dev/null; then
    echo "skipped: there is no C++ compiler"
    exit 77
fi
# shellcheck disable=SC2086 # a command with its flags
compile_each_header $CXX $TEST_CPPFLAGS -x c++ -std=c++11
# shellcheck disable=SC2086
run_dense $CXX $TEST_CPPFLAGS -x c++ -std=c++11 -fno-exceptions
