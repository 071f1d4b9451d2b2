# shellcheck shell=bash
# What the suites' scripts share. It sets these variables:
#
#   suites   this folder
#   cache    a folder for downloads and builds, which later runs reuse
#   offsim   the command under test: $OFFSIM, or else a build of this checkout
#   llvm     the prefix of LLVM 19
suites=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
checkout=$(dirname "$(dirname "$suites")")
target=$(realpath -m "${CARGO_TARGET_DIR:-$checkout/target}")
cache=$target/suites
mkdir -p "$cache"

"$checkout/tests/need" clang-19 clang-tools-19 libomp-19-dev llvm-19 xz-utils
offsim=${OFFSIM:-$target/debug/offsim}
[[ -v OFFSIM ]] || cargo build --locked --quiet --manifest-path "$checkout/Cargo.toml" --package offsim-cli
llvm=$(llvm-config-19 --prefix)

# The caller's settings must not decide a result.
unset "${!OFFSIM_@}" "${!OMP_@}" "${!KMP_@}" "${!LIBOMPTARGET_@}"
export suites cache offsim llvm XDG_CACHE_HOME=$cache

# listed FILE KIND: the tests that an exceptions file lists with this kind.
listed() {
    awk -v kind="$2" '$1 == kind { print $2 }' "$1"
}
