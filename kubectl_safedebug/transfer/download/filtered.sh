# shellcheck shell=sh
# filtered.sh gzip|blocks COMMAND...: its output through that filter, and its exit code. Not every shell has pipefail.
unset GZIP
kind=$1
shift

# tar writes three times for each file, and the runtime, the kubelet and the API server pass on each write by itself.
filter() {
    if [ "$kind" = gzip ]; then gzip -1; else dd ibs=32768 obs=65536 2>/dev/null; fi
}

exec 4>&1
code=$({ { "$@" 3>&- 4>&-; echo $? >&3; } | filter >&4 3>&-; } 3>&1) || exit
exit "$code"
