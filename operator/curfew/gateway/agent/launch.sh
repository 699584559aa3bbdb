# Starts the agent. In a pod the gateway cannot see the agent's settings, so this shows them to it, and runs its answer.
# The line above gives it `curfew_post` and `curfew_steps`. It sets only curfew_*, since the agent inherits the rest.

# Facts are a kind, a name and a value, each as LENGTH:TEXT,
curfew_fact() { printf '%d:%s,' "${#1}" "$1" "${#2}" "$2" "${#3}" "$3"; }

curfew_facts() (
  LC_ALL=C
  curfew_fact folder '' "$(pwd -P)"
  for word; do curfew_fact word '' "$word"; done
  for name in HOME "${!ANTHROPIC_@}" "${!CLAUDE_@}" "${!CODEX_@}" "${!GEMINI_@}" "${!CURFEW_REPLACED_@}"; do
    curfew_fact variable "$name" "${!name}"
  done
  for path in "${curfew_paths[@]}"; do
    [[ -f $path && -r $path ]] && curfew_fact file "$path" "$(<"$path")"
  done 2>/dev/null
)

# The answer to `paths` sets curfew_paths, and the last one runs the agent.
for curfew_step in "${curfew_steps[@]}"; do
  SECONDS=0
  until curfew_answer=$(curfew_facts "$@" | "${curfew_post[@]}" "/agent/launch/$curfew_step" 1 2>/dev/null); do
    ((SECONDS < 60)) || { echo 'Curfew: the gateway cannot be reached, so the agent is not started.' >&2; exit 125; }
    sleep 0.5
  done
  eval "$curfew_answer"
done
