name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      # .ci/run expects Debian and root.
      image: golang:1.26.8-bookworm
      # The sandbox's tests create namespaces, which Docker denies by default, and commands
      # leave orphans, which process 1 must reap.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@ce51e99f4bb8a82ab7158c4dc59ef4634c59c4f9 # v3.1.0
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Own the checkout, since git refuses another user's repository
        run: chown -R root:root .
      - run: .ci/run
