#!/usr/bin/env bash
# Sets up .venv on first use, then trains. Without --gin_files it runs the demo.
set -euo pipefail
needs=()
source "$(dirname "$0")/environment.sh"
[[ " $*" == *" --gin_files"* ]] || set -- --gin_files=demo.gin "$@"
exec "$python" -m dopamine_cs.train "$@"
