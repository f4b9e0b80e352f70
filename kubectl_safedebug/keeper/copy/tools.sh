# shellcheck shell=sh source-path=SCRIPTDIR
# An init container in the debug image: copies that image to the volume at $_here, with a shim for each of its programs.
# shellcheck disable=SC2154

. ../in_target/tool_shims.sh

fail() { echo "$1" >&2; exit 1; }

umask 022
mkdir "$_here/root" || fail 'The image has no mkdir, or the volume cannot be written.'
for _each in /*; do
  case $_each in /dev | /home | /media | /mnt | /proc | /root | /run | /sys | /tmp | /var) continue ;; esac
  # It also fails for files that only root may read, and for owners that cannot be kept.
  _said=$(cp -a "$_each" "$_here/root/" 2>&1)
  case $_said in *'No space'* | *'not found'*) fail "$_said" ;; esac
done
ln -s .. "$_here/root$_here"
make_shims "$_here" "$_here/root" || fail "The image lacks $_lacks."
# The application's user, which only its image may know, links each tool on first use.
chmod 1777 "$_here/bin" "$_here/static" "$_here/dynamic" "$_here/loader"
"$_here/bin/sh" -c "$_here/bin/sleep 0" || fail 'Its sh and sleep do not run from the volume.'
