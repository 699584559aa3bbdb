# Hands a hook's input to the gateway, and prints the answer. Arguments: HOST PORT PATH EXIT_CODE_ON_FAILURE
# The agent's image need not have curl.
LC_ALL=C
# An agent runs the tool if its hook dies of a signal.
trap 'echo "Curfew: the hook was ended, so the tool may not run." >&2; exit "$4"' HUP INT TERM
input=$(cat)
trap '' PIPE
if { exec 3<>"/dev/tcp/$1/$2"; } 2>/dev/null; then
  printf 'POST %s HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s' "$3" "${#input}" "$input" >&3 2>/dev/null
  IFS= read -rd '' response <&3
  [[ $response == 'HTTP/1.0 200 '* ]] && { printf '%s' "${response#*$'\r\n\r\n'}"; exit 0; }
fi
echo 'Curfew: the gateway cannot be reached, so no tool may run. Try again in a few seconds.' >&2
exit "$4"
