"""The names by which Curfew's parts of a pod are found."""

GATEWAY_CONTAINER = "curfew-gateway"
# On a run's pod: the run's name.
RUN_LABEL = "curfew.dev/run"
# The agent's container, since a webhook may put others before it.
AGENT_ANNOTATION = "curfew.dev/agent"
