# shellcheck shell=bash
# What the jobs in .ci share.

source_dir=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
# shellcheck source=packaging/debian-packages.sh
. "$source_dir/packaging/debian-packages.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

export PTXRT_CACHE_DIR=$work/cache
unset PTXRT_CONFIG PTXRT_PLUGIN_PATH

fail() {
    echo "$0: $*" >&2
    exit 1
}

# Shows a command's output only if it fails.
quietly() {
    "$@" >"$work/log" 2>&1 || { cat "$work/log" >&2; fail "failed: $*"; }
}

# Sets $tree to the build tree that is given, which must be gcc's, with -g and no sanitizer; or
# else to a new one.
use_tree() {
    need_build_tools
    if (($#)); then
        [[ -f $1/config.status ]] || fail "$1 is not a configured build tree"
        tree=$(realpath "$1")
    else
        tree=$work/build
        mkdir "$tree"
        quietly autoreconf -i "$source_dir"
        quietly env -C "$tree" "$source_dir/configure"
    fi
    quietly make -C "$tree" -j"$(nproc)"
}

# Puts NVIDIA's compiler and disassembler, from PyPI, on the PATH. The compiler is pinned, since
# bench/limits.record goes by its machine code.
need_cuda_tools() {
    local folder=$source_dir/build-cuda

    if [[ ! -x $folder/nvidia/cu13/bin/nvdisasm ]]; then
        python3 -m pip --version >/dev/null 2>&1 || need python3-pip
        quietly python3 -m pip install --no-deps --upgrade --target "$folder" \
            nvidia-cuda-nvcc==13.0.88 'nvidia-cuda-nvdisasm==13.*'
    fi
    # Its nvcc lacks the rest of the toolkit, so it must not hide a whole one.
    mkdir -p "$work/cuda-tools"
    ln -sft "$work/cuda-tools" "$folder"/nvidia/cu13/bin/{ptxas,nvlink,nvdisasm}
    PATH=$work/cuda-tools:$PATH
}

# has_all_plugins PTXRT: fails unless that command has on each plugin that $tree built.
has_all_plugins() {
    local file listing

    listing=$("$1" plugins)
    for file in "$tree"/libcore/.libs/ptxrt/*/*.so; do
        grep -qE "^$(basename "$file" .so) +[^ ]+ +on " <<<"$listing" || fail "$1 lacks ${file##*/}"
    done
}
