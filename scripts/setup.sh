#!/usr/bin/env bash
# Sets up .venv, with CUDA's libraries (--gpu) or without (--cpu). The other scripts keep to that choice.
set -euo pipefail
case "$*" in
  "" | --gpu | --cpu) needs=("$@") ;;
  *) echo "Usage: $0 [--gpu | --cpu]" >&2; exit 2 ;;
esac
source "$(dirname "$0")/environment.sh"
echo "Ready. To use it: . ${python%/python}/activate"
