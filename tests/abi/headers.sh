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
