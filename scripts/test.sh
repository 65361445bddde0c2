#!/usr/bin/env bash
# Sets up .venv on first use, then runs the tests. Arguments go to pytest.
set -euo pipefail
needs=(--dev)
source "$(dirname "$0")/environment.sh"
cd "$root"
exec "$python" -m pytest --numprocesses=logical --maxprocesses=4 --dist=loadfile "$@"
