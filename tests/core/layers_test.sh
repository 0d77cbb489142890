#!/bin/sh
# Each folder of libcore/ includes only those before it in this list. "." is libcore/ itself.
set -eu

layers='. driver config registry cache tuning runtime device call'

cd "$SOURCE_DIR/libcore"
for folder in */; do
    case " include $layers " in
    *" ${folder%/} "*) ;;
    *) echo "libcore/$folder has no place in the order of layers" && exit 1 ;;
    esac
done

allowed=
for layer in $layers; do
    allowed="$allowed${allowed:+|}$layer"
    if grep -HE '^#include ".*/' "$layer"/*.[ch] | grep -vE "#include \"($allowed)/[a-z_]+\.h\""; then
        echo "libcore/$layer may include only: $allowed"
        exit 1
    fi
done
