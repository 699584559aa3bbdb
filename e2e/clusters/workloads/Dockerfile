# For the suite's agents and tool servers: Curfew's image with the MCP SDK, and no entry point.
ARG CURFEW=localhost/curfew:e2e
FROM ${CURFEW}
ARG PIP_OPTIONS=
USER 0
COPY constraints.txt /opt/constraints.txt
RUN python -m ensurepip >/dev/null \
 && python -m pip install --quiet --no-cache-dir ${PIP_OPTIONS} --constraint /opt/constraints.txt mcp
USER 65532:65532
ENTRYPOINT []
