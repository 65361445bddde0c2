#!/usr/bin/env bash
# Runs a command beside a real one-node Slurm that listens on loopback only, then stops that Slurm:
#
#     scripts/local_slurm.sh .venv/bin/python -m pytest -m slurm
#
# It needs root and Debian's slurm-wlm and munge. It uses no file, port or socket of an installed Slurm.
set -euo pipefail
PATH=$PATH:/usr/sbin

refuse() {
  echo "Error: $*" >&2
  exit 2
}

(($#)) || refuse "give a command to run, as in: $0 sinfo"
((EUID == 0)) || refuse "Slurm's daemons need root."
for program in munged mungekey slurmctld slurmd sbatch; do
  command -v "$program" >/dev/null || refuse "$program is missing. Run: apt-get install slurm-wlm munge"
done

# Slurm listens at the address of the host's name, so where that is not loopback it gets a private name.
if [[ $(getent ahostsv4 "$(hostname)") != 127.* ]]; then
  [[ $(hostname) != localhost ]] && unshare --uts true || refuse "$(hostname) must resolve to a loopback address."
  exec unshare --uts bash -c 'hostname localhost && exec bash "$@"' bash "$0" "$@"
fi

unused_port() {
  local port
  for port in $(shuf -i "$1" -n 100); do
    grep -qsi ":$(printf %04x "$port") " /proc/net/tcp /proc/net/tcp6 || break
  done
  echo "$port"
}

within_30_seconds() {
  local deadline=$((SECONDS + 30))
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.2
  done
}

node_is_idle() { [[ $(sinfo --noheader --partition=main --format=%T 2>/dev/null) == idle ]]; }
queue_is_empty() { [[ -z $(squeue --noheader 2>/dev/null) ]]; }

stop() {
  set +e
  trap '' INT TERM HUP
  if [[ $started ]]; then
    scancel --user=root
    within_30_seconds queue_is_empty
  fi
  for daemon in "${daemons[@]}"; do
    kill "$daemon"
    wait "$daemon"
  done
  rm -rf "$folder"
}

folder=$(mktemp -d /tmp/local_slurm.XXXXXX) # Short, because the path of a socket must be.
daemons=() started=
trap stop EXIT
trap 'exit 130' INT TERM HUP
chmod 755 "$folder"
mkdir "$folder/state" "$folder/spool"
host=$(hostname -s)
export SLURM_CONF=$folder/slurm.conf

cat >"$SLURM_CONF" <<END
ClusterName=local
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$(unused_port 20000-24999)
SlurmdPort=$(unused_port 25000-29999)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
MailProg=/bin/true
MpiDefault=none

# No control groups, which a container may not offer.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU

# A requeued job waits until its credential expires, by default for two minutes.
AuthInfo=socket=$folder/munge.socket,cred_expire=10
SchedulerParameters=batch_sched_delay=0,sched_interval=1
# Small, so that a test can exceed it.
MaxArraySize=4

# A job in "urgent" preempts those in "main" in the harshest way: SIGTERM, and no requeue.
# Those in "requeueing" Slurm itself puts back in the queue.
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
GresTypes=gpu
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=$(awk '/MemTotal/ {print int($2 / 1024)}' /proc/meminfo) Gres=gpu:1
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=requeueing Nodes=ALL PriorityTier=1 PreemptMode=REQUEUE
PartitionName=urgent Nodes=ALL PriorityTier=2
END
# A GPU that Slurm hands out and no program can use.
echo "Name=gpu File=/dev/null" >"$folder/gres.conf"

# In sessions of their own, so that Ctrl-C reaches only the command, and the daemons can still end its jobs.
start() {
  setsid "$@" >"$folder/$1.log" 2>&1 </dev/null &
  daemons=($! "${daemons[@]}")
}

failed_to_start() {
  tail -n 20 "$folder"/*.log >&2
  refuse "$1 did not start."
}

mungekey --create --keyfile="$folder/munge.key"
start munged --foreground --socket="$folder/munge.socket" --key-file="$folder/munge.key" \
  --pid-file="$folder/munged.pid" --seed-file="$folder/munge.seed"
within_30_seconds test -S "$folder/munge.socket" || failed_to_start munge
start slurmctld -D
start slurmd -D -N "$host"
within_30_seconds node_is_idle || failed_to_start Slurm
started=yes

LOCAL_SLURM=$folder "$@"
