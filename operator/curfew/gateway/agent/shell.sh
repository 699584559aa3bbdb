# Runs one of the agent's shell commands on its call's clocks. Arguments: IDENTITY COMMAND...
# commands.py is the other side, and describes the files. Only what bash 3.2 has is used, since macOS has no later one.
identity=$1
shift
calls=${0%/*}/calls
TIMED_OUT=124 NOT_RUN=126
# All that the command starts inherits this number as its limit on file locks, which Linux no longer enforces.
# A daemon can leave its parent, its session and its environment, but it has no reason to change that.
printf -v mark '7%05d%05d%05d' $RANDOM $RANDOM $RANDOM

refuse() {
  echo "Curfew: this command was not run: $1." >&93
  exit $NOT_RUN
}

take_ticket() {
  local ticket=
  read -rn1 -t1 ticket <>"$call/ticket"
  [[ $ticket || ! -p $call/ticket ]] || refuse 'the gateway that would keep its clock went away. Try again in a few seconds'
  [[ $ticket == y ]]
}

# Sets `call` to this command's own. Returns 1 if no call waits for it, and 2 if it cannot tell which does.
claim() {
  local opening rest folder best= longest=0 first= first_key= are_several=
  for call in "$calls"/*; do
    { IFS= read -rd '' opening; IFS= read -rd '' rest; IFS= read -rd '' folder; } <"$call/key" || continue
    [[ ! $folder || $folder -ef . ]] || continue
    if [[ $identity == *"$opening$rest"* ]]; then
      take_ticket && return
    elif [[ $opening ]]; then
      [[ $identity == *" $rest"* ]] && ((${#rest} > longest)) && best=$call longest=${#rest}
      [[ $first ]] || first=$call first_key=$rest
      [[ $rest == "$first_key" ]] || are_several=yes
    fi
  done
  [[ $first && -e $calls/../exact-keys ]] && return 2
  # Another hook has rewritten the command. Most put something before it; else it must be the only one that is due.
  [[ $best || ! $are_several ]] || return 2
  call=${best:-$first}
  [[ $call ]] || return 1
  take_ticket || return 2
}

# Lists in `alive` all that the command has started. Fails if it may have missed some.
search() {
  local paths path status=1
  alive=
  if ((has_limits)); then
    paths=$(exec grep -lsF -e "$mark" /proc/[0-9]*/limits)
    # It says 2 where a process has just gone.
    (($? <= 2)) && status=0
  fi
  if ((status)); then
    paths=$(exec grep -lsF -e "CURFEW_CALL=$mark" /proc/[0-9]*/environ)
    paths+=" $(exec pgrep -g $$)"
  fi
  for path in $paths; do
    path=${path#/proc/}
    [[ " $$ $BASHPID $timer $relays $alive " == *" ${path%/*} "* ]] || alive+=" ${path%/*}"
  done
  sift
  return $status
}

# Keeps in `alive` those that still run, and sets `ticks` to the CPU time that they and their past children have used.
sift() {
  local pid line fields known=$alive
  alive= ticks=0
  for pid in $known; do
    if [[ -r /proc/$$/stat ]]; then
      line=
      IFS= read -rd '' line <"/proc/$pid/stat"
      fields=(${line##*) })
      [[ $line && ${fields[0]} != Z ]] || continue
      ((ticks += fields[11] + fields[12] + fields[13] + fields[14]))
    else
      kill -0 "$pid" || continue
    fi
    alive+=" $pid"
  done
}

# Carries out the gateway's orders. The main shell sends SIGTERM when the command has returned.
watch() {
  local order text timer rounds=0 asked=' ' alive ticks pid has_returned= has_limits=0 is_sure was_last
  (ulimit -Sx "$mark") && [[ -r /proc/$$/limits ]] && has_limits=1
  while IFS=' ' read -rd '' order text <&91 && [[ $order == measure ]]; do
    search
    echo "cpu $ticks" 1<>"$call/reports"
  done
  if [[ ! $text ]]; then
    [[ $is_background ]] && exit
    order=2 text='Curfew: this command was ended, since the gateway that kept its clock went away. Its effect is unknown.'
  fi
  trap has_returned=yes TERM
  sleep "$order" 91<&- 93>&- &
  timer=$! alive=
  while :; do
    # Rounds count from the end of the grace. What SIGKILL has not ended in 40 is given up.
    kill -0 $timer || ((++rounds < 40)) || break
    sift
    # A search reads of every process on the machine, so there is none while those that are known tidy up.
    if [[ ! $alive ]] || ((rounds)); then
      # The order may come before the command has a process, so finding none is enough only once it has returned.
      kill -0 $$ || has_returned=yes
      was_last=$has_returned
      search && is_sure=yes || is_sure=
      [[ $alive || ! $was_last ]] || break
    fi
    for pid in $alive; do
      if ((rounds)); then
        kill -KILL "$pid"
      elif [[ $asked != *" $pid "* ]]; then
        asked+="$pid "
        kill -TERM "$pid"
      fi
    done
    sleep 0.05
  done
  kill $timer
  printf '\n%s\n' "$text" >&93
  [[ $alive || ! $is_sure ]] && exit $((TIMED_OUT + 1))
  exit $TIMED_OUT
}

# Passes a stream on, with a copy for the gateway. It carries on for background jobs when the gateway has stopped reading.
relay() {
  trap '' PIPE INT
  exec tee "$call/output" 92>&- 93>&- 94>&-
}

# From here on this shell is silent: it would otherwise say so when a signal ends the command.
exec 93>&2 2>/dev/null
# All that the command starts keeps this open, which tells live_work.py that the agent has something to wait for.
exec 89<>"${0%/*}/live"
# While it cannot tell, the other commands that are due are given two seconds to take their own calls.
for ((tries = 0; tries < 40; tries++)); do
  claim
  case $? in
    0) break ;;
    1)
      [[ -e $calls/../tickets-required ]] && refuse 'some commands need approval in this run, and no hook let this one pass'
      exec "$@" 2>&93 93>&-
      ;;
    *) call=; sleep 0.05 ;;
  esac
done
[[ $call ]] || refuse 'a hook rewrote it, and several were due at once. Run it again by itself'
# Opened both ways first, so that no open waits for a gateway that is gone.
exec 90<>"$call/orders" 91<"$call/orders" 90>&- 92<>"$call/reports"

if [[ -e $call/ended ]]; then
  printf '%s\n' "$(<"$call/ended")" >&93
  echo skipped >&92
  exit $TIMED_OUT
fi
is_background=
[[ -e $call/background ]] && is_background=yes
# Claude Code, with nobody at its terminal, does not exit while a background job runs.
[[ $CLAUDE_CODE_SESSION_ATTENDED == 0 ]] && echo headless >&92

relays= waits=0
exec 94>&1 95>&93
if [[ -t 1 || ! -p $call/output ]]; then
  echo unwatched >&92
else
  echo watched >&92
  is_one_stream=
  [[ /dev/fd/94 -ef /dev/fd/95 ]] && is_one_stream=yes
  exec 94> >(relay 91<&- 95>&-)
  relays=$!
  if [[ $is_one_stream ]]; then
    exec 95>&94
  else
    exec 95> >(relay >&93 91<&- 95>&-)
    relays+=" $!"
  fi
fi

watch </dev/null >/dev/null 92>&- 94>&- 95>&- &
watcher=$!
(
  ulimit -Sx "$mark"
  CURFEW_CALL=$mark exec "$@" >&94 2>&95 91<&- 92>&- 93>&- 94>&- 95>&-
)
status=$?

exec 94>&- 95>&-
# A background job keeps a relay open for good, so the last output is waited for only a moment.
for pid in $relays; do
  while kill -0 "$pid" && ((waits++ < 40)); do sleep 0.002; done
done
kill -TERM $watcher
wait $watcher
case $? in
  "$TIMED_OUT") echo gone >&92 ;;
  $((TIMED_OUT + 1))) ;;
  *) echo "exited $status" >&92; exit $status ;;
esac
exit $TIMED_OUT
