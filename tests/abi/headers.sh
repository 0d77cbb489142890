# shellcheck shell=sh

# Runs the compiler command in its arguments on each public header, alone and included twice.
compile_each_header() {
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    find "$SOURCE_DIR/libcore/include" "$SOURCE_DIR/sdk/include" -name '*.h' |
        while read -r header; do
            printf '#include <%s>\n' "${header##*/include/}" "${header##*/include/}" \
                >"$folder/${header##*/}.c"
        done
    "$@" -pedantic -Wall -Wextra -Wshadow -Wcast-qual -Wundef -Werror -fsyntax-only \
        -I"$SOURCE_DIR/libcore/include" -I"$SOURCE_DIR/sdk/include" "$folder"/*.c
}

# Builds dense.c with the compiler command in its arguments, and runs it.
run_dense() {
    "$@" -pedantic -Wall -Wextra -Werror -I"$SOURCE_DIR/libcore/include" -c \
        -o "$folder/dense.o" "$SOURCE_DIR/tests/abi/dense.c"
    # shellcheck disable=SC2086 # a command with its flags
    $TEST_CC $TEST_CFLAGS -o "$folder/dense" "$folder/dense.o" "$BUILD_DIR/libcore/.libs/libptxrt.so"
    LD_LIBRARY_PATH=$BUILD_DIR/libcore/.libs "$folder/dense"
}
