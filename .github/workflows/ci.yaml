name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        # The runner's image has Docker, kind and Chromium.
        target: [lint test, e2e CLUSTER=local, interop, archive, e2e CLUSTER=kind]
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          # The test of an upgrade takes the last release from the history.
          fetch-depth: 0
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - name: Allow user namespaces, in which coding agents and Chromium are sealed off
        if: matrix.target == 'interop' || matrix.target == 'archive'
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: make ${{ matrix.target }}
