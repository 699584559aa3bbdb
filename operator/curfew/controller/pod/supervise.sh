# Keeps one stdio server behind the FIFOs in a folder. Arguments: FOLDER COMMAND...
# The image may have no shell or tools, so all come from the busybox in that folder.
pipes=$1
busybox=$pipes/busybox
shift

# One life of the server, as its own process group. Opening a FIFO waits for the gateway.
# cat is there to see the gateway close `in`, which not every server takes for its end.
life='
  pipes=$1; shift
  exec >"$pipes/out" <"$pipes/in"
  { "$pipes/busybox" cat; kill -TERM 0; } | { "$@"; kill -TERM 0; }
'

# By its path, or busybox would run an applet of its own in place of the image's program.
program=$("$busybox" which "$1") || program=$1
shift

pause() { "$busybox" sleep "$1" & wait $!; }
trap 'kill -KILL "-$group" 2>/dev/null; exit 0' TERM INT

while :; do
  "$busybox" setsid "$busybox" sh -c "$life" life "$pipes" "$program" "$@" &
  group=$!
  wait "$group" 2>/dev/null
  pause 0.2
  kill -KILL "-$group" 2>/dev/null
  # Both FIFOs stay closed for a while, so that the gateway sees the end of `out` before the next life opens it.
  pause 1
done
