# shellcheck shell=sh
# tar_batch.sh PATH...: one archive. 255 stops xargs, or the next archive would pass for the rest of a file that shrank.
unset TAR_OPTIONS
LC_ALL=C tar cf - "$@" || exit 255
