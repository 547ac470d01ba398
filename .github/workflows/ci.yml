name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  ROS_AUTOMATIC_DISCOVERY_RANGE: LOCALHOST
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu  # torch without CUDA

defaults:
  run:
    shell: bash

jobs:
  wheels:
    name: No ROS installed
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: .ci/run
      - run: make demo
      - run: .ci/install wheel git robot arm

  ros:
    name: ${{ matrix.distro }} on ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        distro: [jazzy, kilted]
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    container:
      image: ros:${{ matrix.distro }}-ros-base
      options: --shm-size 2g  # frames travel by shared memory
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - name: Follow docs/install.md
        run: |
          apt-get update
          apt-get install --yes python3-venv python3-dev
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          make setup
      - name: Test, with the launch files
        run: |
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          make test
      - name: Build and test as a colcon package
        run: |
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          source .venv/bin/activate
          colcon build --cmake-args -DPython3_EXECUTABLE="$(command -v python)"
          colcon test --return-code-on-test-failure --event-handlers console_direct+
