# Sourced by the other scripts. Sets $root, and $python to that of an environment that is up to date.
# The array $needs holds the flags for environment.py.
root=$(cd -P "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# A compute node's own python3 may be older than the one that made the environment.
for python in "${PYTHON:-$root/.venv/bin/python}" "${PYTHON:-python3}" ""; do
  "$python" -S -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2> /dev/null && break
done
if [ -z "$python" ]; then
  echo "Error: Python 3.11, 3.12 or 3.13 is needed. Set PYTHON to the path of one." >&2
  exit 2
fi
python=$(PYTHONPATH=$root "$python" "$root/scripts/environment.py" ${needs[@]+"${needs[@]}"})/bin/python || exit
