#!/usr/bin/env bash
# Installs the farm that `ray up` sent into ~/.farm/venv, at the pinned versions: install.sh [PYTHON]
# The head fetches the wheels. Ray copies them to each worker, which then needs no package index.
set -euo pipefail
python=${1:-python3.14}
cd ~/.farm
chmod 700 . # it will hold the images

# Machines may share a home folder.
exec 9>install.lock
flock 9
sent=$(find source -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
if [ "$sent" = "$(cat venv/installed 2>/dev/null)" ]; then
  exit
fi

suits='import sys; sys.exit(sys.version_info[:2] != (3, 14))'
if ! venv/bin/python -c "import pip; $suits" 2>/dev/null; then
  if ! "$python" -c "import ensurepip; $suits" 2>/dev/null; then
    echo "$HOSTNAME: $python is not Python 3.14 with venv. Install one, and name it after" \
      "install.sh in the cluster's file." >&2
    exit 1
  fi
  "$python" -m venv --clear venv
fi

pip() {
  venv/bin/python -m pip --disable-pip-version-check "$@" -q -c source/constraints.txt --find-links wheels
}
install_from_wheels() {
  pip install --no-index hatchling && pip install --no-index --no-build-isolation './source[cluster]'
}
mkdir -p wheels bin
if ! install_from_wheels 2>/dev/null; then
  echo "$HOSTNAME: fetching farm's dependencies, a few gigabytes"
  rm -rf fetched
  pip wheel --wheel-dir fetched hatchling './source[cluster]'
  rm -r fetched/tunefarm-* wheels
  mv fetched wheels
  install_from_wheels
fi

# `ray down` and `ray exec` look for ray on the PATH.
ln -sf ../venv/bin/farm ../venv/bin/ray bin/
line='export PATH="$PATH:$HOME/.farm/bin"'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
echo "$sent" >venv/installed
