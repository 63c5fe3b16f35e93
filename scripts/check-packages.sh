#!/usr/bin/env bash
# Installs the packages for Python and R as users do, outside the checkout: each from a built
# package and from a git URL, both of the last commit. It runs their tests, their lints, `R CMD
# check` and their pages of the manual. On Debian, as root, it installs what it needs.
#
#   scripts/check-packages.sh [python|r]     the default is both
#
# The builds share the checkout's target folder, so polars is not compiled again, and they leave
# survmc's own crates unoptimised, which changes no number. Run `cargo build --release` afterwards
# to get the checkout's own binary back.
set -euo pipefail

case ${1:-} in
  "" | python | r) ;;
  *) echo "usage: $0 [python|r]" >&2; exit 2 ;;
esac
root=$(cd "$(dirname "$0")/.." && pwd)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# pip and R build under TMPDIR, and cargo reads the configuration of every folder above.
export TMPDIR=$work/tmp
mkdir "$TMPDIR" "$work/.cargo"
printf 'profile.release.package.%s.opt-level = 0\n' survmc survmc-core survmc-sim >"$work/.cargo/config.toml"
git clone --quiet "$root" "$work/source"

step() { printf '\n-- %s (at %d s)\n' "$1" "$SECONDS"; }

# Runs the blocks of one language from its page and the README, in an empty folder.
run_pages() {
  local language=$1
  shift
  cd "$(mktemp -d)"
  sed -n "/^\`\`\`$language\$/,/^\`\`\`\$/{/^\`\`\`/!p}" "$work/source/docs/$language.md" "$work/source/README.md" >page
  test -s page
  "$@" page >/dev/null
}

# New times, or cargo would take an earlier build for this one.
unpack() { tar --extract --touch --directory "$2" --file "$1"; }

check_python() {
  step "Python: from a source package, by way of a wheel"
  python3 -m venv "$work/python"
  local PATH=$work/python/bin:$PATH
  export PIP_DISABLE_PIP_VERSION_CHECK=1
  pip install --quiet --requirement "$root/.ci/requirements.txt" --requirement "$root/crates/python/tests/requirements.txt"
  cd "$work/source/crates/python"
  maturin sdist --out "$work/dist"
  unpack "$work"/dist/survmc-*.tar.gz "$TMPDIR"
  pip wheel --quiet --no-deps --wheel-dir "$work/dist" "$TMPDIR"/survmc-*/
  pip install --quiet "$work"/dist/survmc-*.whl

  step "Python: lints, types, tests and the manual"
  ruff check .
  ruff format --check .
  mypy --strict python tests
  cp -r tests "$work/tests"
  cd "$work/tests"
  pytest --quiet
  run_pages python python

  step "Python: from a git URL"
  pip uninstall --quiet --yes survmc
  pip install --quiet "git+file://$work/source#subdirectory=crates/python"
  run_pages python python
}

check_r() {
  if ! Rscript -e 'for (name in c("codetools", "generics", "remotes", "survival")) loadNamespace(name)' &>/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
      r-base-core r-cran-codetools r-cran-generics r-cran-remotes r-cran-survival make >/dev/null
  fi
  step "R: from a built package, with its check, tests and manual"
  cd "$work"
  R CMD build source/crates/r
  unpack survmc_*.tar.gz "$TMPDIR"
  tar --create --gzip --directory "$TMPDIR" --file survmc_*.tar.gz survmc
  # The check would otherwise ask CRAN and Bioconductor for their lists of packages.
  mkdir -p repository/src/contrib
  touch repository/src/contrib/PACKAGES
  echo "options(repos = c(CRAN = 'file://$work/repository'))" >profile.R
  if ! R_PROFILE_USER=$work/profile.R R CMD check --no-manual survmc_*.tar.gz ||
    grep -E '^Status:.*(ERROR|WARNING)' survmc.Rcheck/00check.log; then
    tail -n 30 survmc.Rcheck/00install.out
    exit 1
  fi
  R_LIBS=$work/survmc.Rcheck run_pages r Rscript

  step "R: from a git URL"
  mkdir "$work/library"
  R_LIBS=$work/library Rscript -e "options(warn = 2); remotes::install_git('file://$work/source',
    subdir = 'crates/r', dependencies = FALSE, repos = 'file://$work/repository')"
  R_LIBS=$work/library run_pages r Rscript
}

[[ ${1:-} == r ]] || check_python
[[ ${1:-} == python ]] || check_r
step "The packages work"
