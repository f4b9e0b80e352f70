# shellcheck shell=sh
# Takes file|folder PATH NAME STAGE RECORDS from the arguments. A file whose PATH is a folder goes into it, as NAME.
# shellcheck disable=SC2034
export LC_ALL=C
unset TAR_OPTIONS
kind=$1 record=$5$4
case $2 in /*) path=$2 ;; *) path=$PWD/$2 ;; esac
[ "$kind" = file ] && [ -d "$path" ] && path=$path/$3

# The stage is on the destination's own file system, so that each move is one rename.
if [ -d "$path" ]; then stage=$path/$4; else stage=${path%/*}/$4; fi
[ "$5" != - ] || record=''
shift 5

discard() { rm -rf "$stage" && { [ -z "$record" ] || rm -f "$record"; }; }
