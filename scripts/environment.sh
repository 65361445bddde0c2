# Sourced by the other scripts. Makes .venv in the checkout if it is missing or out of date, and sets
# $root and $python. The variable $extras names the extras that the caller needs.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python=$root/.venv/bin/python

set_up() {
  local stamp=$root/.venv/installed wanted
  if nvidia-smi --list-gpus &> /dev/null; then extras=${extras:+$extras,}gpu; fi
  wanted=$(cat "$root/setup.py" "$root/constraints.txt" | cksum)
  if ! grep -qsxF "$wanted $root [$extras]" "$stamp"; then
    echo "Setting up $root/.venv. This takes a few minutes, once." >&2
    "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
      echo "Error: Python 3.11 or later is needed. Set PYTHON to the path of one." >&2
      exit 2
    }
    [ -x "$python" ] || "${PYTHON:-python3}" -m venv "$root/.venv"
    install --editable ".${extras:+[$extras]}"
    # Dopamine asks for the OpenCV build that needs libGL, which servers often lack.
    if ! "$python" -c 'import cv2' 2> /dev/null; then
      install --force-reinstall --no-deps opencv-python-headless
    fi
    echo "$wanted $root [$extras]" >> "$stamp"
  fi
}

install() {
  (cd "$root" && "$python" -m pip install --quiet --disable-pip-version-check --constraint constraints.txt "$@")
}

# Jobs that start together must not install at the same time.
{ flock 9; set_up; } 9< "$root/setup.py"
