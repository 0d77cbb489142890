# shellcheck shell=bash
# Runs a part's steps within its time, and records how each ended. All in the current folder.

cores=$(nproc)
skip_status=77 # Automake's

begin_part() {
    part=$1
    deadline=$((SECONDS + ${part_seconds:?}))
    mkdir -p "$part"
    echo "== $part"
}

# record VERDICT STEP DETAIL
record() {
    echo "$1 $part/$2: $3" | tee -a summary.txt
}

count() {
    grep -c "^$1 " summary.txt
}

skip() {
    record SKIP "$@"
}

# run_and_record STEP COMMAND...
run_and_record() {
    local name=$1 log=$part/$1.log start=$SECONDS
    shift
    ((start < deadline)) || { record FAIL "$name" "the part's time was up before it began" && return; }
    echo "\$ $*" >"$log"
    trap 'kill $! && wait; exit' TERM
    timeout --kill-after=5 $((deadline - start)) "$@" </dev/null >>"$log" 2>&1 &
    wait $!
    case $? in
    0) record PASS "$name" "$((SECONDS - start)) s" ;;
    "$skip_status") skip "$name" "$(tail -n 1 "$log")" ;;
    124) record FAIL "$name" "stopped after $((SECONDS - start)) s, at the end of the part's time" ;;
    *) record FAIL "$name" "exit status $?" && tail -n 12 "$log" | cut -c 1-300 | sed 's/^/    /' ;;
    esac
}

# Starts a step beside the others, once a core is free.
parallel_step() {
    while (($(jobs -rp | wc -l) >= cores)); do wait -n; done
    run_and_record "$@" &
}

# Runs a step with the machine to itself.
step() {
    wait
    run_and_record "$@" &
    wait
}

stop_steps() {
    jobs -rp | xargs -r kill
    wait
}
