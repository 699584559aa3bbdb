# BASE is any image with Python 3.11 or newer, venv and coreutils. BUSYBOX has a static /bin/busybox.
# Each digest names an index with amd64 and arm64.
ARG BASE=python:3.11-slim@sha256:0dd364ba7e10242f07755449e3a3d0e35f9efd987952737b90def6709ab0c5ce
ARG BUSYBOX=busybox:1.37-musl@sha256:1256f55742579badea94e3e2f574fc90021120f6c1aa01c87182566dfb950c39

FROM ${BUSYBOX} AS busybox

FROM ${BASE} AS build
# For a private index, or offline: "--no-index --find-links=/src/wheels", with a wheels/ folder here.
ARG PIP_OPTIONS=
COPY . /src
# Bytecode is compiled here because a pod's root is read-only, and the gateway starts with every run.
RUN python3 -m venv /opt/curfew \
 && /opt/curfew/bin/pip install --quiet --no-cache-dir --no-compile ${PIP_OPTIONS} --constraint /src/constraints.txt '/src[archive]' \
 && /opt/curfew/bin/pip uninstall --quiet --yes pip setuptools \
 && python3 -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/curfew/lib

FROM ${BASE}
# The official Python images leave out the standard library's bytecode.
RUN python3 -m compileall -q -x '/(tests?|site-packages)/' "$(python3 -c 'import os; print(os.path.dirname(os.__file__))')"
# Copied into the containers of stdio servers, whose images may have no shell.
COPY --from=busybox /bin/busybox /usr/local/bin/busybox
COPY --from=build /opt/curfew /opt/curfew
ENV PATH=/opt/curfew/bin:/usr/local/bin:/usr/bin:/bin
USER 65532:65532
ENTRYPOINT ["curfew"]
