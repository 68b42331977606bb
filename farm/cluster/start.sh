#!/usr/bin/env bash
# Ends any earlier Ray on this node, and runs the command that starts the next: start.sh ray start ...
set -euo pipefail
export PATH="$HOME/.farm/venv/bin:$PATH"
# With statistics off, Ray still reports that they are off, unless the address is no URL.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=nowhere
export RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor
export RAY_CHDIR_TO_TRIAL_DIR=0
# Work that holds no GPU must see none, or all of a node's CPU trials would crowd onto its first.
export RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO=1
# Stopping a sweep is then its Ctrl-C, with time to store what has finished.
export RAY_JOB_STOP_SIGNAL=SIGINT RAY_JOB_STOP_WAIT_TIME_S=30
ulimit -Sn 65536 2>/dev/null || ulimit -Sn hard

ray stop
python -P -m farm.cluster.edition
exec "$@"
