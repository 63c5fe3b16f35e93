#!/usr/bin/env bash
# Builds the own_estimator example as a project outside the checkout, with survmc's last commit as
# a git dependency, and runs a study with it.
#
#   scripts/check-own-crate.sh [CARGO_BUILD_OPTION]...
#
# It shares the checkout's target folder, lock file and profiles, so polars is not compiled again.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git clone --quiet "$root" "$work/survmc"
mkdir -p "$work/mine/src"
cd "$work/mine"
cp ../survmc/crates/study/examples/own_estimator.rs src/main.rs
cp ../survmc/Cargo.lock .
cat >Cargo.toml <<END
[package]
name = "mine"
edition = "2024"

[dependencies]
survmc = { git = "file://$work/survmc" }
libm = "0.2"
schemars = "1"
serde = { version = "1", features = ["derive"] }

$(sed -n '/^\[profile/,$p' ../survmc/Cargo.toml)
END
cargo build --quiet --release "$@"

cat >study.toml <<'END'
name = "mine"
seed = 1
replications = 4000
methods.cox.kind = "cox"
methods.rates = { kind = "event-rates", arm = "x" }
checks = [{ method = "rates", parameter = "beta.x", measure = "coverage", within = [0.93, 0.97] }]

[design]
kind = "cox"
subjects = 200
baseline = { kind = "exponential", rate = 1 }
covariates.x = "bernoulli"
beta.x = 0.7
END
"$CARGO_TARGET_DIR/release/mine" run study.toml
"$CARGO_TARGET_DIR/release/mine" check results/mine
