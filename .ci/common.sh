# shellcheck shell=bash
# What .ci/abi, .ci/examples and .ci/packages share.

source_dir=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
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

# Installs those of the Debian packages that are missing.
need() {
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)

    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    echo "installing ${missing[*]}"
    quietly "${apt[@]}" update
    quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
}

# Sets $tree to the build tree that is given, which must be gcc's, with -g and no sanitizer; or
# else to a new one.
use_tree() {
    need autoconf automake build-essential libdlpack-dev libinih-dev libjansson-dev libtool \
        libxxhash-dev pkgconf uthash-dev
    if (($#)); then
        [[ -f $1/config.status ]] || fail "$1 is not a configured build tree"
        tree=$(realpath "$1")
    else
        need check
        tree=$work/build
        mkdir "$tree"
        quietly autoreconf -i "$source_dir"
        quietly env -C "$tree" "$source_dir/configure"
    fi
    quietly make -C "$tree" -j"$(nproc)"
}
