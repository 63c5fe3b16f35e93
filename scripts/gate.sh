#!/usr/bin/env bash
# Runs the studies in configs/gate/, and judges each by its bands and by its committed baseline.
#
#   scripts/gate.sh [--save-baselines] [STUDY...]
#
# --save-baselines rewrites the baselines, after a change that is meant to move estimates. The
# bands are still judged. STUDY is a file's name without `.toml`; the default is all of them.
# SURVMC names the binary (default: the release build). GATE_REPORTS names a folder for each
# study's verdict as JUnit XML and Markdown.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
gate=$root/configs/gate
survmc=${SURVMC:-${CARGO_TARGET_DIR:-$root/target}/release/survmc}
# A new folder, because a run that reused old fits would test nothing.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
reports=${GATE_REPORTS:-$work}

baseline=(--exact --baseline)
if [[ ${1:-} == --save-baselines ]]; then
  baseline=(--keep 50 --save-baseline)
  shift
fi
if (($# == 0)); then
  studies=("$gate"/*.toml)
  studies=("${studies[@]##*/}")
  set -- "${studies[@]%.toml}"
fi

failed=()
for study; do
  echo "== $study"
  "$survmc" run "$gate/$study.toml" --out "$work/$study" >/dev/null &&
    "$survmc" check "$work/$study" "${baseline[@]}" "$gate/baselines/$study.json" \
      --junit "$reports/$study.xml" --markdown "$reports/$study.md" ||
    failed+=("$study")
done
if ((${#failed[@]} > 0)); then
  echo "The gate failed: ${failed[*]}" >&2
  exit 1
fi
