#!/usr/bin/env bash
# usage: run.sh ARM_BUILD X86_BUILD [CHECKS]
#
# Tests a cross-compiled build under qemu, and against this x86 host's command. './run aarch64' builds
# both and calls this. Each check is a function below. They run side by side, each in an empty folder.
#
#   qemu's CPU    has                       target
#   max           sdot, smmla and bfmmla    neon_bf16
#   neoverse-n1   sdot                      neon
#   cortex-a72    none of those             neon
set -euo pipefail
if (($# < 2)); then
  echo "usage: $0 ARM_BUILD X86_BUILD [CHECKS]" >&2
  exit 2
fi
here=$(dirname "$(realpath "$0")")
arm_build=$(realpath "$1")
x86=$(realpath "$2")/bin/blockjit
shift 2

# The longest come first, so that the cores finish together.
checks=(
  other_cases_on_neon_bf16 gemms_on_neon_bf16 gemms_on_neon examples cache_and_threads integers_with_sdot
  templates gpu conversions_give_the_same_bytes large_pages arm_prewarms_for_x86 each_cpu_gets_its_target
  x86_prewarms_for_arm
)
(($# == 0)) || checks=("$@")

fail() {
  echo "$*" >&2
  exit 1
}

# prints TEXT COMMAND. The command must succeed, and its output must hold the text.
prints() {
  local output
  output=$("${@:2}") || fail "$output"$'\n'"This failed: ${*:2}"
  [[ $output == *"$1"* ]] || fail "$output"$'\n'"This did not print '$1': ${*:2}"
}

# gtest PROGRAM PATTERNS. A pattern that starts with '-' leaves tests out. Each pattern must match a test.
gtest() {
  local pattern names wanted= unwanted=
  names=$("$1" --gtest_list_tests | awk '/^[^ ]/ { suite = $1 } /^  / { print suite $1 }')
  for pattern in "${@:2}"; do
    grep -qx "$(sed 's/^-//; s/\./\\./g; s/\*/.*/g' <<<"$pattern")" <<<"$names" ||
      fail "No test of $1 matches $pattern"
    if [[ $pattern == -* ]]; then unwanted+=:${pattern#-}; else wanted+=:$pattern; fi
  done
  "$1" --gtest_filter="${wanted#:}-${unwanted#:}"
}

# with_gpu COMMAND
with_gpu() { LD_LIBRARY_PATH=$arm_build/cuda_sim CUDA_SIM_DEVICES=90 "$@"; }

# with_no_compiler COMMAND
with_no_compiler() { BLOCKJIT_JIT=off BLOCKJIT_NVRTC=/absent "$@"; }

# Every suite in tests/conformance. One with parameters has a prefix, such as "Formats/".
mapfile -t conformance < <(
  sed -nE 's/^TEST(_F)?\((\w+),.*/\2.*/p; s|^TEST_P\((\w+),.*|*/\1.*|p' "$here"/../conformance/*.cpp | sort -u
)

# Those whose kernels differ most between the targets.
dense_gemms=(
  'GemmNumerics.*' 'CpuNumerics.*' 'GemmProperties.*' 'AwkwardShapes.*' 'Int8.*' '*/EveryVariant.*' '*/SplitK.*'
  '*/W8A16.*' 'SmallShapes.*'
)

# cases PATTERNS. Conformance cases, at sizes that suit an emulator, on the CPU's own target. LLVM is
# slow there, and each random case needs new kernels, so there are few unless RC_PARAMS asks for more.
cases() { BLOCKJIT_TEST_EMULATED=1 RC_PARAMS=${RC_PARAMS:-seed=1 max_success=4} gtest blockjit-tests "$@"; }

gemms_on_neon_bf16() { cases "${dense_gemms[@]}"; }
other_cases_on_neon_bf16() { cases "${conformance[@]}" "${dense_gemms[@]/#/-}"; }

# On the oldest CPU, an instruction that the target may not use is a fault.
gemms_on_neon() { QEMU_CPU=cortex-a72 cases "${dense_gemms[@]}" 'CastProperties.*' 'CpuExperts.*'; }

# It takes some minutes more, so it runs only if it is named.
other_cases_on_neon() { QEMU_CPU=cortex-a72 cases "${conformance[@]}" "${dense_gemms[@]/#/-}"; }

# These have every variant that sdot changes: those whose activations are FP4 or int8.
integers_with_sdot() {
  QEMU_CPU=neoverse-n1 cases '*Int8*' '*PairOfFp4*' 'Formats/*/int8_*' 'Formats/*/nvfp4_*' 'Formats/*/mxfp4_*'
}

each_cpu_gets_its_target() {
  local pair
  for pair in cortex-a72:neon neoverse-n1:neon max:neon_bf16; do
    QEMU_CPU=${pair%:*} blockjit check "${specs[@]}" | tee report
    grep -qx "5 passed, 0 failed, on ${pair#*:}" report
  done
  local refusal
  refusal=$(QEMU_CPU=neoverse-n1 BLOCKJIT_CPU_TARGET=neon_bf16 blockjit check 2>&1) && fail "neon_bf16 ran with no bf16"
  [[ $refusal == *"lacks: i8mm bf16"* ]] || fail "$refusal"
}

cache_and_threads() {
  # The other tests of handles read /proc/self/maps, where qemu merges code with the data beside it.
  gtest blockjit-tests 'DiskCache.*' 'Threading.*' 'CachedObject.*' 'Handles.OneOutlivesItsRuntime' \
    'FloatControl.*' 'Reference.*'
}

templates() { gtest blockjit-tests 'TemplateCall.*' 'TemplateHeaders.*' 'TemplateSource.*'; }

# As on NVIDIA's Grace, whose kernels usually have 64 KiB pages.
large_pages() {
  export QEMU_PAGESIZE=65536
  prints "AT_PAGESZ:            65536" env QEMU_SET_ENV=LD_SHOW_AUXV=1 first_gemm
  cases 'GemmPropertiesDeathTest.*' 'HugeStrides.*' 'CachedObject.*' \
    'DiskCache.ASecondRuntimeCompilesNothing' 'Formats/SplitK.*/bf16_e4m3_*'
}

examples() {
  prints 'y[0] = 128' first_gemm
  prints 'gemm: all 9472 values agree' own_template
  # Its layer is a real one, and qemu is slowest at the products of bf16.
  QEMU_CPU=neoverse-n1 prints 'target neon' blockjit-demo
}

# NVRTC is slow under qemu, so these are only a few kernels.
gpu() {
  with_gpu prints 'y[0] = 4096 on sm_90a' gpu_gemm
  with_gpu gtest blockjit-gpu-tests 'GpuLaunch.AGraphComputesANewGlobalScaleOnEachReplay' \
    'GpuLaunch.OneHandleRunsOnTwoStreamsAtOnce' 'CudaTemplateLaunch.NeedsNoPragmas'
}

conversions_give_the_same_bytes() {
  local format
  python3 "$here/write_model.py" plain
  for format in fp8 nvfp4 mxfp4; do
    "$x86" convert plain "x86-$format" --to $format
    "$x86" convert "x86-$format" "x86-$format-back" --to bf16
    ! cmp -s plain/model.safetensors "x86-$format-back/model.safetensors" || fail "Nothing was quantized"
    for QEMU_CPU in cortex-a72 max; do
      blockjit convert plain "$QEMU_CPU-$format" --to $format
      diff -r "x86-$format" "$QEMU_CPU-$format"
    done
    blockjit convert "max-$format" "max-$format-back" --to bf16
    diff -r "x86-$format-back" "max-$format-back"
  done
}

# One of each op that a folder may hold.
specs=(
  'gemm m=4 n=64 k=256 a=e4m3:1x128 b=e4m3:128x128 out=bf16'
  'gemm m=40 n=64 k=256 a=mxfp4 b=mxfp4 out=f32'
  'quantize m=4 k=256 in=bf16 out=nvfp4:swizzled'
  'dequantize m=4 k=256 in=mxfp8 out=f16'
  'relayout m=4 k=256 in=nvfp4 out=nvfp4:swizzled'
)
gpu_specs=("${specs[0]}" "${specs[2]}")

x86_prewarms_for_arm() {
  "$x86" prewarm --target neon,neon_bf16 "${specs[@]}"
  "$x86" prewarm --target sm_90a "${gpu_specs[@]}"
  for QEMU_CPU in cortex-a72 neoverse-n1 max; do
    with_no_compiler prints '5 passed, 0 failed' blockjit check "${specs[@]}"
  done
  with_no_compiler with_gpu prints '2 passed, 0 failed, on sm_90a' blockjit check --device cuda "${gpu_specs[@]}"
}

arm_prewarms_for_x86() {
  local target
  target=$("$x86" info | sed -n 's/^device *cpu:.* target //p')
  blockjit prewarm --target "$target" "${specs[@]}"
  blockjit prewarm --target sm_90a "${gpu_specs[@]}"
  with_no_compiler prints "5 passed, 0 failed, on $target" "$x86" check "${specs[@]}"
  with_no_compiler prints '"compiled": 0' "$x86" prewarm --json --target sm_90a "${gpu_specs[@]}"
  # So the kernels are the very ones that the x86 host's own tests run.
  "$x86" prewarm --cache-dir own --target "$target" "${specs[@]}"
  "$x86" prewarm --cache-dir own --target sm_90a "${gpu_specs[@]}"
  diff -r own "$BLOCKJIT_CACHE_DIR"
}

# Runs one check, and leaves the file NAME.passed if it does. Its output is shown only if it fails.
run_check() {
  local start=$SECONDS status=0
  mkdir "$work/$1"
  # It is a job, since the shell ignores a failure inside a function that is followed by `||`.
  (
    cd "$work/$1"
    export BLOCKJIT_CACHE_DIR=$PWD/cache
    "$1"
  ) &>"$work/$1.log" &
  wait $! || status=$?
  if ((status == 0)); then
    touch "$work/$1.passed"
    printf 'ok      %-34s %4d s  %s\n' "$1" $((SECONDS - start)) "$(sed -n 's/^\[  PASSED  \] //p' "$work/$1.log" | xargs)"
  else
    grep -Ev '^\[(-+| +OK | +SKIPPED )\]|^$' "$work/$1.log" | tail -n 100 || true
    printf 'FAILED  %-34s %4d s\n' "$1" $((SECONDS - start))
  fi
}

for check in "${checks[@]}"; do
  [[ $(type -t "$check") == function ]] || fail "There is no check named $check"
done
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'trap - INT; kill 0' INT # Jobs ignore Ctrl-C.
"$here/wrap.sh" "$arm_build" "$work/arm"
unset "${!BLOCKJIT_@}"
export PATH=$work/arm/bin:$PATH QEMU_CPU=max OMP_WAIT_POLICY=passive

for check in "${checks[@]}"; do
  while (($(jobs -pr | wc -l) >= $(nproc))); do wait -n || true; done
  run_check "$check" &
done
wait
for check in "${checks[@]}"; do
  [[ -e $work/$check.passed ]] || fail "Some checks failed on AArch64."
done
echo "All ${#checks[@]} checks passed on AArch64, under qemu, in $SECONDS s."
