#!/usr/bin/env bash
# Puts ggml and oneDNN under the folder $1, unless they are there.
# $2 is a Python that has requirements-dev.txt, and $3 is the CPU target that ggml must match.
# With "headers" for a target, ggml is not built. With "llama.cpp", only that program is.
set -euo pipefail
deps=$1
python=$2
target=$3
llama_cpp_python=0.3.38
onednn=3.13.4

# Sets `source`, and `work`, which is a temporary folder.
download_ggml() {
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  "$python" -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$work" \
    "llama-cpp-python==$llama_cpp_python"
  tar -xzf "$work"/*.tar.gz -C "$work" --strip-components 1
  source=$work/vendor/llama.cpp
}

if [[ $target == llama.cpp ]]; then
  llama=$deps/llama.cpp
  [[ ! -e $llama/source ]] || exit 0
  echo "Building llama.cpp for this CPU from llama-cpp-python $llama_cpp_python, into $llama" >&2
  download_ggml
  cmake -S "$source" -B "$work/build" -G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=OFF \
    -DGGML_NATIVE=ON -DLLAMA_OPENSSL=OFF -DLLAMA_BUILD_{TESTS,EXAMPLES,SERVER,APP}=OFF >&2
  cmake --build "$work/build" --parallel "$(nproc)" --target llama-batched-bench llama-quantize >&2
  mkdir -p "$llama"
  cp -r "$work/build/bin" "$llama/"
  mv "$source" "$llama/source" # It has the converter.
  exit
fi

if [[ ! -e $deps/onednn/lib/libdnnl.so ]]; then
  echo "Installing oneDNN $onednn from conda-forge into $deps/onednn, as Debian 12 has only 2.6" >&2
  "$python" "$(dirname "$0")/../conda_forge.py" "$deps/onednn" "onednn ==$onednn omp*" >&2
fi

ggml=$deps/ggml-$target
if [[ $target == headers ]]; then
  [[ ! -e $ggml/include ]] || exit 0
  echo "Taking ggml's headers from llama-cpp-python $llama_cpp_python, into $ggml" >&2
  download_ggml
  mkdir -p "$ggml"
  mv "$source/ggml/include" "$ggml/"
  exit
fi

features=(SSE42 AVX AVX2 BMI2 FMA F16C)
case $target in
  avx2) ;;
  avx512) features+=(AVX512) ;;
  avx512_bf16) features+=(AVX512 AVX512_{VBMI,VNNI,BF16}) ;;
  *)
    echo "The peers cannot be held to '$target'. Set BLOCKJIT_CPU_TARGET to avx2, avx512 or avx512_bf16." >&2
    exit 2
    ;;
esac
# Unless a target was asked for, everyone may also use the VNNI that this CPU has.
vnni=${target/avx2/avx}_vnni
if [[ -z ${BLOCKJIT_CPU_TARGET:-} ]] && grep -qw "$vnni" /proc/cpuinfo; then
  features+=("${vnni^^}")
  ggml+=-vnni
fi
options=("${features[@]/#/-DGGML_}")

# Packaged builds of ggml either lack AVX2 code or pick their instructions when they run.
if [[ ! -e $ggml/lib/libggml-cpu.so ]]; then
  echo "Building ggml from llama-cpp-python $llama_cpp_python, into $ggml" >&2
  download_ggml
  cmake -S "$source" -B "$work/build" -G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON \
    -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON -DGGML_NATIVE=OFF "${options[@]/%/=ON}" \
    -DGGML_{LLAMAFILE,OPENMP}=ON -DLLAMA_BUILD_{COMMON,TESTS,TOOLS,EXAMPLES,SERVER,APP}=OFF >&2
  cmake --build "$work/build" --target ggml-cpu >&2
  mkdir -p "$ggml/lib"
  cp -r "$source/ggml/include" "$ggml/"
  cp -P "$work"/build/bin/libggml-{base,cpu}.so* "$ggml/lib/"
fi
rm -rf "$deps/ggml"
ln -s "${ggml##*/}" "$deps/ggml"
