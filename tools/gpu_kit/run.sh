#!/usr/bin/env bash
# A kit's `run`. It needs an NVIDIA driver and NVRTC, and uses cuBLASLt if there is one.
set -euo pipefail
kit=$(dirname "$(readlink -f "$0")")

usage() {
  cat >&2 <<'TEXT'
usage: run                      the tests, then the benchmark
       run test [FLAGS]         the tests, with any GoogleTest flags
       run bench [SPECS FLAGS]  the benchmark, of bench.specs or as 'blockjit bench' would take these
Logs and JSON go to $BLOCKJIT_KIT_RESULTS, or ./results.
The benchmark uses the first GPU in CUDA_VISIBLE_DEVICES.
TEXT
  exit 2
}

run_tests() {
  blockjit-gpu-tests --gtest_output="json:$out/test.json" "$@" 2>&1 | tee "$out/test.log"
}

run_bench() {
  local -x BLOCKJIT_CACHE_DIR=$private/cache
  if (($# == 0)); then
    set -- --manifest "$kit/bench.specs"
    # On every core at once. The benchmark reports any spec that does not compile.
    blockjit prewarm --device cuda "$@" 2>&1 | tee "$out/prewarm.log" || true
  fi
  blockjit bench --device cuda --json "$@" 2>&1 >"$out/bench.json" | tee "$out/bench.log"
}

mode=${1:-both}
[[ $# == 0 || $mode == test || $mode == bench ]] || usage
shift $(($# > 0))

out=$(realpath -m -- "${BLOCKJIT_KIT_RESULTS:-results}")
mkdir -p "$out"
private=$(mktemp -d)
trap 'rm -rf "$private"' EXIT
tar -C "$private" --no-same-owner -xzf "$kit/blockjit-programs.tar.gz"
export PATH=$private/bin:$PATH
export LD_LIBRARY_PATH=$private/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

blockjit info | tee "$out/info.log"
blockjit info --json >"$out/info.json"
# Tests that find no GPU would skip, and look like a pass.
if ! grep -q '"sm_count"' "$out/info.json"; then
  echo "run: there is no GPU to run on; the device lines above say why" >&2
  exit 1
fi

status=0
[[ $mode == bench ]] || run_tests "$@" || status=1
[[ $mode == test ]] || run_bench "$@" || status=1
echo "The results are in $out"
exit $status
