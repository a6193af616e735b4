# Read before each `sh` block. What happens is written to files in $NOTES, for reader.py to judge.

set -aEuo pipefail
trap 'echo "exit status $? from: $BASH_COMMAND" >> "$NOTES/failures"; exit 1' ERR  # inside $(...) too
trap 'wait; env -0 > "$NOTES/environment"' EXIT

curl() {
    command curl --disable --no-progress-meter --write-out '%{stderr}%{http_code}\n' "$@" 2>> "$NOTES/statuses"
}

stand_in() {
    local note
    note=$(mktemp "$NOTES/call.XXXXXX")
    printf '%s\0' "$@" > "$note"
    env -0 > "${note/call./environment.}"
}

boostyard() {
    case $1 in
        serve | worker) stand_in boostyard "$@" ;;
        *) python -m service "$@" ;;
    esac
}
