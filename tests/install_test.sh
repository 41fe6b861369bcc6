#!/usr/bin/env bash
# Installs the build in $1, moves it, and builds and runs the examples in $2 as an outside project.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export BLOCKJIT_CACHE_DIR=$work/cache

cmake --install "$1" --prefix "$work/first"
mv "$work/first" "$work/prefix"
cp -r "$2" "$work/project"
cmake -S "$work/project" -B "$work/build" -DCMAKE_PREFIX_PATH="$work/prefix"
cmake --build "$work/build" --parallel 2
"$work/build/first_gemm" | grep -Fx 'y[0] = 128'
"$work/build/quantize_nvfp4" | grep -Fx 'encode scale 448, and 6 -1.5 0.7 came back as 6 -1.5 0.5'
"$work/build/nvfp4_layer" | grep -F 'a=nvfp4 b=nvfp4'
"$work/build/own_template" | grep -F 'gemm: all 9472 values agree'
test -f "$work/prefix/include/blockjit/templates/vectors.hpp"
"$work/build/prewarm_model" "$2/deploy" "$work/kernels" | grep -F "n=1536 k=7168"
"$work/prefix/bin/blockjit" info

library=$(find "$work/prefix" -name libblockjit.so)
symbols=$(nm --dynamic --defined-only --demangle "$library")
if grep -Ev '^\S+ \S ((typeinfo|typeinfo name|vtable) for )?blockjit::' <<<"$symbols"; then
  echo "The library exports the symbols above, which are not its own." >&2
  exit 1
fi
needed=$(readelf --dynamic "$library" | grep NEEDED)
if grep -Ev '\[(lib(c|m|gcc_s|stdc\+\+|gomp|omp)\.so|ld-linux)' <<<"$needed"; then
  echo "The library needs the libraries above, besides the C, C++ and OpenMP runtimes." >&2
  exit 1
fi
