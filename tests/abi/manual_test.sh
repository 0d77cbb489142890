#!/bin/sh
# Each exported function has a manual page, whose synopsis agrees with the headers.
set -eu

cd "$SOURCE_DIR/man"
synopses=$(sed -n '/^\.SH SYNOPSIS/,/^\.EE/{/^\./!p}' ./*.3)
names=$(sed -n '/^\.SH NAME/{n;s/ \\-.*//p}' ./*.3)

functions=$(sed -n 's/^ *\(ptxrt_.*\);/\1/p' ../libcore/libptxrt.map)
[ -n "$functions" ]
for function in $functions; do
    echo "$names" | grep -qw "$function" || { echo "no page's NAME has $function"; exit 1; }
    echo "$synopses" | grep -qF "$function(" || { echo "no synopsis has $function"; exit 1; }
done

# shellcheck disable=SC2086 # a command with its flags
echo "$synopses" | $TEST_CC -std=c11 -Werror -fsyntax-only -I../libcore/include -x c -
