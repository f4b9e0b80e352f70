# shellcheck shell=sh
# Prints each of its arguments that is not a command here.
for tool; do
    command -v "$tool" >/dev/null 2>&1 || echo "$tool"
done
