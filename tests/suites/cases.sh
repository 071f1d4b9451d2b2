# shellcheck shell=bash
# Checking the project's cases with a compiler that the Rust tests do not have. A case has the header
# that tests/tests/check/cases.rs explains. Source common.sh first.

# header SOURCE KEY
header() {
    sed -nE "s,^(!|//) $2: ,,p" "$1"
}

# expect FINDING SOURCE FLAG...: builds and checks a program. FINDING is `clean`, or a kind and a
# variable, which must be those of the first finding, on a line that is marked.
expect() {
    local kind=${1% *} variable=${1#* } source=$2 status=0 driver=fc
    shift 2
    [[ $source != *.c ]] || driver=cc
    [[ $source != *.cpp ]] || driver=c++
    [[ ${source##*/} != acc-* ]] || set -- -fopenacc "$@"
    "${offsim:?}" "$driver" -g "$@" "$source" -o program
    timeout 60 "$offsim" check --require-offload --json report.json -- ./program || status=$?
    if [[ $kind == clean ]]; then
        ((status == 0))
        jq --exit-status '.findings == []' report.json
        return
    fi
    if [[ $kind == leak ]]; then ((status == 0)); else ((status == 66)); fi
    jq --exit-status --arg kind "$kind" --arg variable "$variable" --arg file "$source" \
        --arg help "$(header "$source" help)" '.findings[0] | .kind == $kind and
        ($variable == "-" or (.variable | test("\\b(\($variable))\\b"))) and
        .location.file == $file and (.help // "" | contains($help))' report.json
    sed -n "$(jq '.findings[0].location.line' report.json)p" "$source" | grep '<- here'
}

# try_each LABEL SOURCE...: calls the suite's `try SOURCE LEVEL` for each source at two levels of
# optimisation, in a folder of its own, and prints how many pass. If any fails, it sets $failed.
try_each() {
    local label=$1 passed=0 total=0 source level status work
    work=$(mktemp -d)
    for source in "${@:2}"; do
        for level in -O0 -O2; do
            # Bash ignores `set -e` inside a condition, so the status is read afterwards.
            set +e
            (set -e && cd "$work" && try "$source" "$level") &>"$work/log"
            status=$? total=$((total + 1))
            set -e
            if ((status == 0)); then
                passed=$((passed + 1))
            else
                printf '%s\n' "$(<"$work/log")" "FAILED: ${source#"${checkout:?}"/} $level" >&2
            fi
        done
    done
    rm -r "$work"
    echo "$label: $passed of $total pass"
    # shellcheck disable=SC2034 # the suite exits with it
    ((passed == total)) || failed=1
}
