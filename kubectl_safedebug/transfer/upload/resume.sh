# shellcheck shell=sh source-path=SCRIPTDIR
# What a cut upload has left in its stage. After stage.sh's arguments comes one of:
#   sizes: prints the size of each file, or fails if they cannot be trusted
#   complete FILE BLOCK SIZE MODE MTIME: writes stdin into FILE from that block of 64 KiB on
#   discard
# shellcheck disable=SC3013
. ./stage.sh

# The node may not know of the cut yet. Each writer has the stage as its working directory.
is_written_to() {
    for process in /proc/[0-9]*; do [ "$process/cwd" -ef "$stage" ] && return; done
    return 1
}

case $1 in
    sizes)
        # Another tar may pad a cut file to its full size.
        case $(tar --version 2>&1) in *'GNU tar'* | *busybox*) ;; *) exit 1 ;; esac
        for _ in 1 2 3 4 5; do is_written_to && sleep 1; done
        ! is_written_to && [ ! -e "$stage/whole" ] && find "$stage/top" -type f -exec stat -c %s {} +
        ;;
    complete)
        cd "$stage" && chmod u+w "top$2" && dd of="top$2" bs=65536 seek="$3" conv=notrunc &&
            [ "$(stat -c %s "top$2")" = "$4" ] && touch -d "@$6" "top$2" && chmod "$5" "top$2"
        ;;
    discard) discard ;;
esac
