# Lints, tests and builds the site. The public tables are absent here, so their tests are skipped.
name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  MPLBACKEND: agg
  OMP_NUM_THREADS: "1"
  PYTHONUTF8: "1"

jobs:
  test:
    name: Test (${{ matrix.runner }}, Python ${{ matrix.python }})
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, python: "3.11" }
          - { runner: ubuntu-24.04, python: "3.14" }
          - { runner: macos-15, python: "3.13" }
          - { runner: windows-2025, python: "3.13" }
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: python -m pip install "pip>=25.1"
      - run: python -m pip install --group test --editable ".[all]"
      - run: playwright install --with-deps chromium
      - run: cargo test --locked
      - run: pytest --numprocesses auto

  lint:
    name: Lint and build the site
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
      - run: scripts/setup && echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
      - run: scripts/lint
      - run: scripts/site
      - uses: actions/upload-artifact@v7
        with:
          name: site
          path: site
          if-no-files-found: error
