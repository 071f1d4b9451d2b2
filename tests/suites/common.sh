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

# expect_findings LABEL FOLDER LIST LEAST [PATTERN]: FOLDER/results has a `ran` line for each build that
# ran, of which there must be LEAST unless a pattern chose them. Its other lines must be those of LIST.
expect_findings() {
    local ran found expected
    ran=$(grep -c '^ran ' "$2/results" || true)
    found=$(grep -v '^ran ' "$2/results" | sort -u || true)
    expected=$(grep -vE '^(#|$)' "$suites/$3" | grep -E "${5-}" | sort -u || true)
    echo "$1: $ran builds ran, with $(grep -c . <<<"$found") findings"
    if ! diff --label listed --label found -U 0 <(echo "$expected") <(echo "$found") || (($# == 4 && ran < $4)); then
        echo "At least $4 must run. The reports are in $2"
        return 1
    fi >&2
}

# Unpacks libgomp's tests, and the few other files that they include. $cache/gcc-sources has the tests.
unpack_gcc_tests() {
    "$checkout/tests/need" gcc-12-source
    [[ ! -d $cache/gcc-12 ]] || return 0
    local tarballs=(/usr/src/gcc-12/gcc-12*.tar.xz) partial=$cache/gcc-12.partial
    mkdir -p "$partial"
    tar -xJf "${tarballs[0]}" -C "$partial" --strip-components=1 --wildcards '*/libgomp/testsuite' \
        '*/include/gomp-constants.h' '*/gcc/testsuite/*/goacc'
    rm -rf "$cache/gcc-sources"
    ln -s gcc-12/libgomp/testsuite "$cache/gcc-sources"
    mv "$partial" "$cache/gcc-12"
}

# directive TEST PATTERN: the words in the quoted argument of each DejaGnu directive that matches.
directive() {
    sed -nE "s/.*dg-$2 \"([^\"]*)\".*/\\1/p" "$1" | tr -s ' ' '\n'
}

# settings_of TEST: the environment variables that one of GCC's tests asks for.
settings_of() {
    sed -nE 's/.*dg-set-target-env-var (\w+) "([^"]*)".*/\1=\2/p' "$1"
}

# build_with_gcc TEST PROGRAM [FLAG...]: builds one of GCC's tests, with the options that it asks for
# on every target. If $instrumented is set, the build is one for checking.
build_with_gcc() {
    local test=$1 program=$2 compiler=gfortran-12 flags=(-fopenmp) options others modules
    [[ $test != *.c ]] || compiler=gcc-12
    [[ $test != *.C ]] || compiler=g++-12
    # The tests take a device of NVIDIA's to have CUDA, and expect less of one of AMD's.
    [[ $test != *oacc* ]] || flags=(-fopenacc -DACC_MEM_SHARED=0 -DACC_DEVICE_TYPE_radeon=1)
    ! grep -q 'dg-skip-if.*"-O[02]"' "$test" || flags+=(-O2)
    # These name a vector unit, an offload compiler or a file to write.
    mapfile -t options < <(directive <(grep -vP 'options.*\{ *target(?!.*! run_expensive)' "$test") '[a-z-]*options' |
        grep -vE '^(-m|-foffload|-fdump|-fopt-info|$)')
    mapfile -t others < <(sed -nE 's/.*dg-additional-sources "?([^" ]*).*/\1/p' "$test")
    modules=$(mktemp -d)
    [[ $compiler != gfortran-12 ]] || flags+=("-J$modules" -fintrinsic-modules-path "$($compiler -print-file-name=finclude)")
    local command=("$compiler")
    case ${instrumented:+$compiler} in
    gcc-12) command=(env "OFFSIM_CC=$compiler" "$offsim" cc --check=races) ;;
    g++-12) command=(env "OFFSIM_CXX=$compiler" "$offsim" c++ --check=races) ;;
    gfortran-12) command=(env "OFFSIM_FC=$compiler" "$offsim" fc --check=races) ;;
    esac
    timeout 120 "${command[@]}" -w -foffload=disable "${flags[@]}" "${options[@]}" "${@:3}" \
        -I"$cache/gcc-12/include" "$test" "${others[@]/#/${test%/*}/}" -o "$program.partial" -lm -latomic
    rm -r "$modules"
    mv "$program.partial" "$program"
}
export -f directive settings_of build_with_gcc
