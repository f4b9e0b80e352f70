# shellcheck shell=sh
# unpack.sh file|folder PATH NAME STAGE NOTES: takes an archive of `top` and then `whole` from stdin, and makes `top` PATH.
# A file whose PATH is a folder goes into it, as NAME. NOTES, unless it is -, lists for the keeper what it may remove.
export LC_ALL=C
unset TAR_OPTIONS
notes=$5
note() { [ "$notes" = - ] || find "$@" -exec stat -c '%i %s.%Y' {} + >>"$notes"; }
case $2 in /*) path=$2 ;; *) path=./$2 ;; esac
[ "$1" = file ] && [ -d "$path" ] && path=$path/$3

# Unpack on the destination's own file system, so that each move is one rename.
if [ -d "$path" ]; then stage=$path/$4; else stage=${path%/*}/$4; fi
trap 'rm -rf "$stage"' EXIT
trap 'exit 1' HUP INT PIPE TERM
missing='' above=${stage%/*}
while [ ! -e "$above/" ] && [ "$above" != "${above%/*}" ]; do missing=$above above=${above%/*}; done
mkdir -p "${stage%/*}/" && { [ -z "$missing" ] || note "$missing"; } && mkdir -m 700 "$stage" || exit

# A cut connection looks like the end of input. Only the last member proves that all before it came in full.
# The client reads only once it has sent everything, so tar's complaints wait until then, or they could block it.
if ! complaints=$(umask 0 && exec tar xof - -C "$stage" 2>&1) || [ ! -e "$stage/whole" ]; then
    printf '%.2000s\n' "$complaints" >&2
    exit 1
fi
note "$stage/top" || exit

# merge FROM TO: folders that exist stay as they are; everything else is moved.
# shellcheck disable=SC2016
merge() {
    for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
        if [ -d "$entry" ] && [ ! -L "$entry" ] && [ -d "$2/${entry##*/}" ]; then
            merge "$entry" "$2/${entry##*/}" || return
        fi
    done
    for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
        if [ -e "$entry" ] || [ -L "$entry" ]; then printf '%s\0' "$entry"; fi
    done | xargs -0 -r sh -c 'exec mv -f "$@" "$0/"' "$2" && rm -r "$1"
}

if [ ! -d "$path" ]; then
    mv -f "$stage/top" "$path"
elif [ "$1" = folder ]; then
    merge "$stage/top" "$path"
else
    echo "$path: Is a directory" >&2
    exit 1
fi
