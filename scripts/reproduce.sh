#!/usr/bin/env bash
# Runs an experiment, then reports on whatever has finished. Run it again to continue, or once a cluster has finished.
#
#   scripts/reproduce.sh study BASE_DIR [--help, or flags for dopamine_cs.sweep]    The study of docs/study.md.
#   scripts/reproduce.sh full|small BASE_DIR [flags for dopamine_cs.sweep]          The thesis's sections 6.1 and 6.2.
set -euo pipefail
needs=()
case "${1:-}:${2:+folder}" in
  study:folder)
    source "$(dirname "$0")/environment.sh"
    exec "$python" "$root/scripts/study.py" "${@:2}" ;;
  full:folder) scale=() ;;
  small:folder) scale=(--gin_files=small.gin) ;;
  *) sed -n '2,5s/^# \?//p' "$0" >&2; exit 2 ;;
esac
base_dir=$2
shift 2
[[ " $*" == *" --seeds"* ]] || set -- --seeds=0,1,2,3,4 "$@"
source "$(dirname "$0")/environment.sh"

status=0
sweep() {
  "$python" -m dopamine_cs.sweep --base_dir="$base_dir" "${scale[@]}" "$@" || status=$?
  [ "$status" -le 1 ] || exit "$status"  # A failed run stops nothing, but a refusal or Ctrl-C does.
}
sweep --games=Seaquest --methods=linear_bins,exponential_bins,log_dcop,dcop,uncorrected "$@"
sweep --games=thesis --methods=log_dcop,dcop,uncorrected "$@"

if [ -n "$(find "$base_dir" -name metrics.jsonl -size +0 -print -quit 2> /dev/null)" ]; then
  "$python" -m dopamine_cs.report "$base_dir" --out="$base_dir/report.html"
fi
exit "$status"
