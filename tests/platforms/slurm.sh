#!/bin/bash
# Start a one-node Slurm on the loopback address, run test_slurm.py against it, and stop it again.
# Usage, as root: bash tests/platforms/slurm.sh VENV [pytest's options]
set -euo pipefail

fail() { echo "$*" >&2; exit 1; }

[ -x "${1:-}/bin/pytest" ] || fail "Give the development environment: bash tests/platforms/slurm.sh .venv"
bin=$(cd "$1/bin" && pwd)
shift
export PATH=$bin:$PATH:/usr/sbin
cd "$(dirname "$0")/../.."

for program in slurmctld slurmd sbatch munged mungekey; do
    command -v $program >/dev/null ||
        fail "$program is missing. On Debian or Ubuntu: apt-get install slurmctld slurmd slurm-client munge"
done
python -c "import dask_jobqueue" 2>/dev/null || fail "dask-jobqueue is missing: $bin/pip install dask-jobqueue"
[ "$(id -u)" = 0 ] || fail "slurmd has to run as root. Use sudo, or a container."
[ "$(nproc)" -ge 2 ] || fail "The tests need two cores."
# Slurm listens on whatever address the machine's name has.
python -c "import socket, sys; sys.exit(socket.gethostbyname(socket.gethostname()) != '127.0.0.1')" ||
    fail "Slurm would listen beyond the loopback address. In /etc/hosts, give $(hostname) the address 127.0.0.1."

# Under /tmp, because munged wants a short path that everyone may enter.
scratch=$(mktemp -d /tmp/vcprep-slurm.XXXXXX)
chmod 755 "$scratch"
# Set before any Slurm command runs, so that none of them can reach a cluster that this machine belongs to.
unset "${!SLURM_@}" "${!SBATCH_@}"
export SLURM_CONF=$scratch/slurm.conf VCPREP_TEST_SLURM=1
daemons=()
node_is_up=

stop() {
    status=$?
    set +e
    if [ "$node_is_up" ]; then  # jobs outlive slurmd
        scancel --full --signal=KILL --partition=test 2>/dev/null
        scancel --partition=test
        for _ in {1..60}; do [ "$(squeue --noheader)" ] && sleep 1 || break; done
    fi
    for pid in "${daemons[@]}"; do
        kill "$pid" 2>/dev/null
        wait "$pid"
    done
    [ $status = 0 ] || tail -n 15 "$scratch"/*.log >&2
    rm -rf "$scratch"
    exit $status
}
trap stop EXIT
trap 'exit 130' INT TERM HUP

start() {
    setsid "$@" >"$scratch/$1.log" 2>&1 &  # in a session of its own, so that Ctrl-C leaves the order to `stop`
    daemons=($! "${daemons[@]}")
}

await() {
    for _ in {1..60}; do "$@" && return || sleep 0.5; done
    fail "Slurm did not start. Its logs follow."
}

is_idle() { [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ]; }

read -r controller_port node_port < <(python -c "
import socket
held = [socket.create_server(('127.0.0.1', 0)) for _ in range(2)]
print(*(each.getsockname()[1] for each in held))")

mkdir "$scratch/state" "$scratch/spool"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
# A requeued job waits until its old credential has expired.
AuthInfo=socket=$scratch/munge.socket,cred_expire=10
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
MailProg=/bin/true
MpiDefault=none
# No cgroups and no affinity, as on many clusters: a job learns its share from Slurm's variables alone.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=6144
PartitionName=test Nodes=ALL Default=YES State=UP
END

mungekey --create --keyfile="$scratch/munge.key"
start munged --foreground --socket="$scratch/munge.socket" --key-file="$scratch/munge.key" \
    --pid-file="$scratch/munged.pid" --seed-file="$scratch/munged.seed"
await test -S "$scratch/munge.socket"
start slurmctld -D
start slurmd -D -N localhost
await is_idle
node_is_up=1

pytest -q -m heavy tests/platforms/test_slurm.py "$@"
