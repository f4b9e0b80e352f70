# shellcheck shell=sh
# one_by_one.sh MARK 'OFFSET,/PATH'...: each file from OFFSET, between two lines that show whether it changed meanwhile.
#   MARK OFFSET STAMP <newline> data MARK STATUS STAMP <newline>     or     MARK gone|denied <newline>
export LC_ALL=C
mark=$1
shift

# Of the open file, not of its name. The change time moves with every write, and cannot be set back.
stamp() {
    stat -L -c '%s %b %d:%i %z' /proc/self/fd/0
}

send() {
    before=$(stamp) || exit 255
    [ "$offset" = 0 ] || dd bs=1 skip="$offset" count=0 2>/dev/null || exit 255
    printf '%s%s %s\n' "$mark" "$offset" "$before"
    cat
    status=$?
    # A signal means that the copy was cut, and that nobody reads on.
    [ "$status" -le 128 ] || exit 255
    printf '%s%s %s\n' "$mark" "$status" "$(stamp)"
}

for item; do
    offset=${item%%,*} path=${item#*,}
    if [ ! -f "$path" ] && [ -e "${path%/*}/." ] || [ ! -d "${path%/*}/" ]; then
        echo "${mark}gone"
    else
        { send; } <"$path" || echo "${mark}denied"
    fi
done
