name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      # Privileged, because the installation's tests boot systemd in namespaces.
      - name: Build and test on Debian 12
        run: >
          docker run --rm --privileged --env CI --volume "$PWD:/checkout:ro" debian:12
          bash -c 'cp -r /checkout /gantry && cd /gantry && bash .ci/run'
