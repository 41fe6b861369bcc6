#!/usr/bin/env bash
# Runs clang-tidy with the compile commands in the folder $1: on every source if $2 is --full, and
# otherwise on those that changed since the commit in .ci/tidy_base, or that include a file which did.
# Every source passed at that commit, so no new code goes unchecked.
set -euo pipefail
cd "$(dirname "$0")/.."
commands=$1

files() { git ls-files --cached --others --exclude-standard "$@"; }
changed_since() { git diff --name-only "$1" -- && git ls-files --others --exclude-standard; }

# Reads paths, and prints the sources that are among them or include one, at any depth. A header is
# included by its path from the root, by what follows "include/", or from beside it by its name.
with_includers() {
  local found wider
  found=$(sort -u)
  while :; do
    wider=$({
      echo "$found"
      sed -n -E 's|.*/include/||; s|(.*/([^/]*\.hpp))$|"\1"\n<\1>\n"\2"|p' <<<"$found" |
        grep -l -F -f - $(files '*.cpp' '*.hpp') || true
    } | sort -u)
    [[ $wider != "$found" ]] || break
    found=$wider
  done
  files '*.cpp' | { grep -x -F -e "$found" || true; }
}

chosen_sources() {
  local changed
  if [[ $1 != --full ]] && changed=$(changed_since "$(cat .ci/tidy_base)") &&
    ! grep -q '\.clang-tidy$' <<<"$changed"; then
    with_includers <<<"$changed"
  else
    files '*.cpp'
  fi
}

tidy() {
  xargs -r -d '\n' -n 1 -P "$(nproc)" clang-tidy-22 --quiet "$@" 2>&1 | { grep -v ' warnings* generated.$' || true; }
}

# An example's template compiles only after the prelude that the library writes for it.
mapfile -t sources < <(chosen_sources "${2:-}" | grep -E -v '^(examples/)?templates/')
echo "${#sources[@]} sources, and the CPU templates" >&2
status=0
# The templates have flags of their own, in compile_flags.txt.
files 'templates/*.cpp' ':!templates/arm' | tidy || status=$?
realpath templates/arm/*.cpp | tidy -p templates/cpu --extra-arg=--target=aarch64-unknown-linux-gnu || status=$?
# Only one version of libomp-dev can be installed, and fuzzing needs that of 19.
((${#sources[@]} == 0)) || printf '%s\n' "${sources[@]}" |
  tidy -p "$commands" --extra-arg=-idirafter/usr/lib/llvm-19/lib/clang/19/include || status=$?
exit $status
