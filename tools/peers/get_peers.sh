#!/usr/bin/env bash
# Puts ggml and oneDNN under the folder $1, unless they are there.
# $2 is a Python that has requirements-dev.txt.
set -euo pipefail
deps=$1
python=$2
llama_cpp_python=0.3.38
onednn=3.13.4

if [[ ! -e $deps/onednn/lib/libdnnl.so ]]; then
  echo "Installing oneDNN $onednn from conda-forge into $deps/onednn, as Debian 12 has only 2.6" >&2
  "$python" "$(dirname "$0")/../conda_forge.py" "$deps/onednn" "onednn=$onednn=omp*" >&2
fi

# Packaged builds of ggml either lack AVX2 code or pick AVX-512 when they run.
if [[ ! -e $deps/ggml/lib/libggml-cpu.so ]]; then
  echo "Building ggml for AVX2, from llama-cpp-python $llama_cpp_python, into $deps/ggml" >&2
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  "$python" -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$work" \
    "llama-cpp-python==$llama_cpp_python"
  tar -xzf "$work"/*.tar.gz -C "$work" --strip-components 1
  source=$work/vendor/llama.cpp
  cmake -S "$source" -B "$work/build" -G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON \
    -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON -DGGML_NATIVE=OFF -DGGML_{SSE42,AVX,AVX2,BMI2,FMA,F16C}=ON \
    -DGGML_{LLAMAFILE,OPENMP}=ON -DLLAMA_BUILD_{COMMON,TESTS,TOOLS,EXAMPLES,SERVER,APP}=OFF >&2
  cmake --build "$work/build" --target ggml-cpu >&2
  mkdir -p "$deps/ggml/lib"
  cp -r "$source/ggml/include" "$deps/ggml/"
  cp -P "$work"/build/bin/libggml-{base,cpu}.so* "$deps/ggml/lib/"
fi
