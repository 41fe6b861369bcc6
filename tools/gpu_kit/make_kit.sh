#!/usr/bin/env bash
# Makes a folder that runs the GPU tests, the sanitizers and the benchmark on a machine that has only CUDA.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
programs=(blockjit blockjit-gpu-tests)
archive=blockjit-programs.tar.gz
limit_mib=60

fail() {
  echo "make_kit.sh: $*" >&2
  exit 1
}

if (($# != 3)); then
  echo "usage: make_kit.sh BUILD_DIR WHEEL OUT_DIR" >&2
  exit 2
fi
build=$(realpath -m -- "$1")
wheel=$2
out=$(realpath -m -- "$3")

for program in "${programs[@]}"; do
  [[ -x $build/bin/$program ]] || fail "$build/bin/$program is missing; build it first"
done
[[ -f $wheel ]] || fail "$wheel is missing; './run wheel' builds it"
grep -q '^BLOCKJIT_HAS_CUBLASLT:INTERNAL=1' "$build/CMakeCache.txt" ||
  fail "$build found no cublasLt.h of CUDA 12.9 or newer, so its benchmark would have no peers"

# An earlier kit may be replaced, and nothing else.
if [[ -e $out ]]; then
  [[ -d $out ]] || fail "$out is not a folder"
  ours=(-false)
  [[ ! -f $out/$archive ]] || ours=(-type f \( -name "$archive" -o -name run -o -name bench.specs -o -name sanitize.specs \))
  other=$(find "$out" -mindepth 1 -maxdepth 1 ! \( "${ours[@]}" \) -print -quit)
  [[ -z $other ]] || fail "$out holds other data, such as $other; name a new or empty folder"
fi

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir "$stage"/{bin,lib,python,tests,kit}

for program in "${programs[@]}"; do
  strip -o "$stage/bin/$program" "$build/bin/$program"
  needed=$(ldd "$build/bin/$program")
  while read -r name arrow path; do
    [[ $arrow == '=>' ]] || continue
    case $name in
      # These must be the machine's own. A libcuda from a build folder is the simulator.
      libc.so* | libm.so* | libdl.so* | libpthread.so* | librt.so* | libgcc_s.so* | libstdc++.so*) ;;
      libcuda.so*) ;;
      *)
        [[ $path != 'not found' ]] || fail "$program needs $name, which was not found"
        strip -o "$stage/lib/$name" "${path% (*}"
        ;;
    esac
  done <<<"$needed"
done

# The package, unpacked so that it needs no pip. The wheel's copy of the command is left out.
python3 -m zipfile -e "$wheel" "$stage/wheel"
mv "$stage/wheel"/{blockjit,blockjit_vllm,*.dist-info} "$stage/python"
sed -n -E 's/^Tag: ([^-]+-[^-]+)-.*/\1/p' "$stage"/python/*.dist-info/WHEEL >"$stage/python/wheel_tag"
cp "$here/can_run.py" "$stage/python"
cp "$here"/../../tests/python/*.py "$stage/tests"

tar -C "$stage" -czf "$stage/kit/$archive" bin lib python tests
install -m 755 "$here/run.sh" "$stage/kit/run"
install -m 644 "$here"/{bench,sanitize}.specs "$stage/kit"

bytes=$(du -sb "$stage/kit" | cut -f1)
((bytes < limit_mib << 20)) ||
  fail "the kit would be $((bytes >> 20)) MiB, but must be under $limit_mib. Is this a release build?"
mkdir -p "$out"
cp -p "$stage"/kit/* "$out"
echo "The kit is in $out ($((bytes >> 20)) MiB). Copy it to a GPU machine, and start its 'run'."
