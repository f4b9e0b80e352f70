# shellcheck shell=sh
# listing.sh ROOT PATTERN: lists what PATTERN matches under ROOT, which is empty or /proc/PID/root.
# No path holds two slashes in a row, so "//" ends a field, and with a newline a record:
#   M NAME//PATH      a match, and where it really is
#   D NAME            a folder on the way that we may not look into
#   L NAME            a match that is a link, and leads nowhere
#   S FACTS PATH      something below the last match
#   TS FACTS PATH     a match itself, with a link followed
#   V BLOCKS PATH     the size of the file system under a file that seems empty; 0 for /proc and its like
#   Z                 there is a gzip
#   E                 the end, on stderr too. It then becomes the command that stdin names, in one line for printf's %b
export LC_ALL=C
root=$1 pattern=$2 facts='S %f %s %b %Y %n//' volume='V %b %n//' IFS=

# resolve FOLDER NAME: sets $real. The kernel would follow an absolute link into our root, not the target's.
resolve() {
    real=$1 todo=$2/ hops=0
    while [ "$todo" ]; do
        step=${todo%%/*} todo=${todo#*/}
        case $step in
        '' | .) continue ;;
        ..) real=${real%/*}; continue ;;
        esac
        # Only the kernel can follow these, which lead even to deleted files.
        case $real/$step in /proc/*/fd/* | /proc/*/exe) real=$real/$step; continue ;; esac
        # These stand for whoever reads them, and the target is meant.
        case $root:$real/$step in /proc/*:/proc/self | /proc/*:/proc/thread-self) real=${root%/root}; continue ;; esac
        if [ "$root" ] && [ -L "$root$real/$step" ]; then
            [ $((hops += 1)) -le 40 ] || return
            link=$(readlink "$root$real/$step" && echo .) || return
            todo=${link%??}/$todo
            case $link in /*) real= ;; esac
        else
            real=$real/$step
        fi
    done
}

# walk ACTION NAME REAL REST: expands REST a level at a time, and calls ACTION NAME PATH for each match.
walk() {
    if [ -z "$4" ]; then
        [ ! -e "$root${3:-/}" ] || "$1" "$2" "$root$3"
    elif [ -e "$root$3/${4%%/*}" ] || [ -L "$root$3/${4%%/*}" ]; then
        descend "$1" "$2" "$3" "${4%%/*}" "${4#*/}"
    elif [ -d "$root$3/" ]; then
        [ "$1" = name ] || { [ -e "$root$3/." ] && true <"$root$3/"; } 2>/dev/null || printf 'D %s//\n' "$2"
        for entry in "$root$3"/${4%%/*}; do
            entry=${entry##*/}
            case $entry in . | ..) continue ;; esac
            descend "$1" "$2" "$3" "$entry" "${4#*/}"
        done
    fi
}

# descend ACTION NAME REAL ENTRY REST
descend() {
    if resolve "$3" "$4" && { [ "$5" ] || [ -e "$root${real:-/}" ]; }; then
        walk "$1" "$2/$4" "$real" "$5"
    elif [ "$1" != name ] && [ -L "$root$3/$4" ]; then
        printf 'L %s//\n' "$2/$4"
    fi
}

describe() {
    printf 'M %s//%s//\n' "$1" "$2"
    [ ! -d "$2/" ] || find "$2/" -mindepth 1 -exec stat -c "$facts" {} + -type f -size 0 -exec stat -f -c "$volume" {} +
}

name() {
    printf '%s\0' "${2:-/}"
}

[ -e "$root/." ] || exit 3
case $pattern in /*) start= ;; *) start=${PWD%/} ;; esac
pattern=${pattern#/}
walk describe '' "$start" "$pattern"
# A second walk, so that one stat serves thousands of matches.
walk name '' "$start" "$pattern" | xargs -0 -r stat -L -c "T$facts"
! command -v gzip >/dev/null || echo Z//
echo E// >&2
echo E//
read -r next && eval "exec $(printf %b "$next")"
