#!/usr/bin/env bash
# Starts or stops a private one-node Slurm cluster that listens only on loopback.
#
#   scripts/slurm-cluster.sh start DIR     then: export SLURM_CONF=DIR/slurm.conf
#   scripts/slurm-cluster.sh stop DIR
#
# It needs Debian's slurmctld, slurmd, slurm-client and munge, and python3 to find free ports.
# Its configuration, key, socket, state and logs are all in DIR, whose path must be short and have
# no spaces. The node claims 4 processors, whatever the machine has.
set -euo pipefail
PATH=$PATH:/usr/sbin

if [[ $# != 2 || ! $1 =~ ^(start|stop)$ ]]; then
  echo "usage: $0 start|stop DIR" >&2
  exit 2
fi
mkdir -p "$2"
dir=$(cd "$2" && pwd)
export SLURM_CONF=$dir/slurm.conf

# Succeeds as soon as the command does, within 30 seconds.
wait_for() {
  for _ in $(seq 300); do
    "$@" && return
    sleep 0.1
  done
  return 1
}

is_idle() { [[ $(sinfo --noheader --format=%t 2>/dev/null) == idle ]]; }
is_empty() { [[ -z $(squeue --noheader 2>/dev/null) ]]; }

# Whether process $1 is one of this cluster's daemons, and not a later holder of its number.
is_ours() { grep -qzF "$dir/" "/proc/$1/cmdline" 2>/dev/null; }
has_ended() { ! is_ours "$1"; }

stop() {
  local daemon pid
  if [[ -s $dir/slurmctld.pid ]] && is_ours "$(<"$dir/slurmctld.pid")"; then
    scancel --me || true
    wait_for is_empty || true
  fi
  for daemon in slurmd slurmctld munged; do
    [[ -s $dir/$daemon.pid ]] || continue
    pid=$(<"$dir/$daemon.pid")
    if is_ours "$pid"; then
      kill "$pid"
      wait_for has_ended "$pid" || kill -KILL "$pid"
    fi
  done
}

start() {
  local host address user ports
  host=$(hostname -s)
  # The daemons bind to whatever the host's name resolves to.
  address=$(getent ahostsv4 "$(hostname)" | awk 'NR == 1 { print $1 }' || true)
  if [[ $address != 127.* ]]; then
    echo "$(hostname) must resolve to a loopback address; give it one in /etc/hosts" >&2
    exit 1
  fi
  user=$(id -un)
  read -ra ports < <(python3 -c '
import socket
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
print(*(each.getsockname()[1] for each in sockets))')
  mkdir -p "$dir/state" "$dir/spool"
  (umask 077 && head -c 128 /dev/urandom >"$dir/munge.key")

  # A requeued job waits cred_expire seconds before it starts again.
  cat >"$SLURM_CONF" <<EOF
ClusterName=survmc
SlurmctldHost=$host($address)
SlurmctldPort=${ports[0]}
SlurmdPort=${ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$user
SlurmdUser=$user
AuthType=auth/munge
AuthInfo=socket=$dir/munge.socket,cred_expire=5
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
SlurmctldLogFile=$dir/slurmctld.log
SlurmdLogFile=$dir/slurmd.log
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
NodeName=node NodeHostname=$host NodeAddr=$address CPUs=4
PartitionName=main Nodes=node Default=YES State=UP
EOF

  trap 'stop; tail -n 20 "$dir"/*.log >&2' EXIT
  # --force, because munged otherwise refuses a folder under /tmp.
  munged --force --key-file="$dir/munge.key" --socket="$dir/munge.socket" \
    --pid-file="$dir/munged.pid" --log-file="$dir/munged.log" --seed-file="$dir/munged.seed"
  slurmctld -f "$SLURM_CONF"
  slurmd -f "$SLURM_CONF" -N node
  wait_for is_idle
  trap - EXIT
  echo "export SLURM_CONF=$SLURM_CONF"
}

"$1"
