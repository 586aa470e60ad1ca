# shellcheck shell=bash
# Steps that all run, whatever became of the one before, and jobs that run beside them. It needs
# setup.sh, and sets the trap for EXIT.

scratch=$(mktemp -d)
declare -A running=() # The pid of each job, by its function.

# Usage: step NAME COMMAND...
step() {
    announce "$1"
    "${@:2}" || echo "FAILED: $1" >>"$scratch/failures"
}

# Starts a function in the background. Its output waits for finish_job, so that it mixes with none.
start_job() {
    set -m # In a process group of its own, it can be ended with all that it has started.
    "$1" </dev/null >"$scratch/$1" 2>&1 &
    running[$1]=$!
    set +m
}

# Waits for it, shows its output, and returns its status.
finish_job() {
    local status=0
    wait "${running[$1]}" || status=$?
    unset "running[$1]"
    cat "$scratch/$1"
    return "$status"
}

# Fails if any step did.
list_failures() {
    [[ ! -e $scratch/failures ]] || ! cat "$scratch/failures" >&2
}

end_jobs() {
    local pid
    for pid in "${running[@]}"; do
        kill -- "-$pid" 2>/dev/null || true
    done
    rm -rf "$scratch"
}
trap end_jobs EXIT
