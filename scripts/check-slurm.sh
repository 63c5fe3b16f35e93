#!/usr/bin/env bash
# Tests `survmc submit` against real Slurm, on the private cluster of slurm-cluster.sh: it submits
# an array, cancels one task, requeues another, submits again, and compares the tables with those
# of a local run. The study has a Python method, so python3 needs pandas.
#
#   scripts/check-slurm.sh [SURVMC]     the default is target/release/survmc
set -euo pipefail

scripts=$(cd "$(dirname "$0")" && pwd)
survmc=$(realpath "${1:-$scripts/../target/release/survmc}")
scratch=$(mktemp -d)
trap '"$scripts/slurm-cluster.sh" stop "$scratch/cluster"; rm -rf "$scratch"' EXIT
"$scripts/slurm-cluster.sh" start "$scratch/cluster" >/dev/null
export SLURM_CONF=$scratch/cluster/slurm.conf

work="$scratch/it's a \"study\" of 100%a \$HOME"
out="$work/the results"
mkdir "$work"
cd "$work"

fail() {
  echo "FAILED: $*" >&2
  squeue --array >&2
  tail -n 20 "$out"/slurm/*/*.log >&2
  exit 1
}

wait_for() {
  for _ in $(seq 300); do
    "$@" && return
    sleep 0.2
  done
  fail "waited a minute for: $*"
}

has() { grep -qF -- "$1" "$2" 2>/dev/null; }
expect() { has "$1" "$2" || fail "no \"$1\" in: $(cat "$2")"; }
is_empty() { [[ -z $(squeue --noheader) ]]; }
has_saved() { [[ -n $(find "$out/parts" -name "shard-$1-of-4.*" -size +1 2>/dev/null) ]]; }

cat >study.toml <<'EOF'
name = "on-slurm"
seed = 5
replications = 100

[design]
kind = "cox"
subjects = 40
baseline = { kind = "exponential", rate = 0.5 }
covariates.x = { kind = "normal" }
beta.x = 0.7

[vary]
subjects = [40, 80]

[methods.cox]
kind = "cox"

[methods.mean-time]
kind = "python"
file = "mean time.py"
EOF

# While the file named by HOLD exists, a task stalls in its 30th fit.
cat >"mean time.py" <<'EOF'
import itertools
import os
import time

import pandas

calls = itertools.count(1)


def fit(data: pandas.DataFrame) -> pandas.DataFrame:
    if next(calls) >= 30:
        while os.path.exists(os.environ.get("HOLD", "")):
            time.sleep(0.05)
    return pandas.DataFrame({"parameter": ["mean"], "estimate": [data["time"].mean()]})
EOF

"$survmc" run study.toml --out local >/dev/null

submit() {
  "$survmc" submit study.toml --shards 4 --out "$out" --max-running 3 \
    --setup "export HOLD=$scratch/hold" --merge-option=--time=7 "$@" -- --time=9 --cpus-per-task=1
}

submit --print >printed
expect "#SBATCH --array=1-4%3" printed
[[ ! -e $out ]] && is_empty || fail "--print wrote or submitted something"

touch "$scratch/hold"
submit >first
expect "shards 1-4 of 4" first
array=$(awk -F '[ :]' 'NR == 1 { print $2 }' first)
squeue --noheader --format='%j %l' >limits
expect "on-slurm 9:00" limits
expect "on-slurm-merge 7:00" limits
submit 2>repeated
expect "Nothing to submit" repeated

# Edits must not reach the task that is still waiting, nor the one that will be requeued.
mkdir originals
mv study.toml "mean time.py" originals
echo broken | tee study.toml >"mean time.py"

for shard in 1 2 3; do wait_for has_saved $shard; done
"$survmc" status "$out" >status && fail "status says that it is complete"
expect "running: shards 1-3 of 4" status
expect "missing: shard 4 of 4" status
expect "3 processes are running on 3 threads" status

scancel "${array}_2"
scontrol requeue "${array}_3"
for shard in 2 3; do wait_for has Interrupted "$out/slurm/1/shard-$shard.log"; done
rm "$scratch/hold"
wait_for is_empty
expect "Shard 3/4 is done" "$out/slurm/1/shard-3.log"
has "and reused 0," "$out/slurm/1/shard-3.log" && fail "the requeued task reused nothing"
expect "unfinished: shard 2 of 4" "$out/slurm/1/merge.log"
[[ ! -e $out/summary.parquet ]] || fail "there are tables of an incomplete study"

mv originals/* .
submit >second
expect "shards 2 of 4" second
wait_for is_empty
for table in estimates summary diagnostics; do
  cmp "local/$table.parquet" "$out/$table.parquet" || fail "$table differs from a local run's"
done
submit 2>third
expect "is complete" third
echo "Slurm gave the tables of a local run, byte for byte."
