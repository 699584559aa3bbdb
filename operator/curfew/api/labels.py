"""The names by which Curfew's parts of a pod are found."""

GATEWAY_CONTAINER = "curfew-gateway"
# On a run's pod: the run's name.
RUN_LABEL = "curfew.dev/run"
