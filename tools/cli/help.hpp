#pragma once

/// The text under each command's options in `--help`. Tests run the examples and check the specs,
/// so each example is one line that starts with "  blockjit ", and each spec is in single quotes.
namespace blockjit::cli::help {

inline constexpr const char* kSpecs = R"(

A spec describes one kernel. It is an op and its key=value pairs, all in one pair of quotes:
  'gemm n=4096 k=7168 a=bf16 b=e4m3:128x128 out=bf16'   out[m,n] = a[m,k] x b[n,k] transposed
  'quantize k=4096 in=bf16 out=nvfp4'                   floats to FP8 or FP4, with their scales
  'dequantize k=4096 in=mxfp4 out=bf16'                 FP8 or FP4 back to floats
  'relayout k=4096 in=nvfp4 out=nvfp4:swizzled'         the same scales in another layout
  'template file=rmsnorm.cpp K=4096'                    your own kernel, and its constants
  'experts count=8 top_k=2 hidden=2048 inner=768 a=bf16 b=mxfp4 out=bf16 gate=silu'
                                                        a mixture-of-experts layer
Keys:
  m               The rows, or batch size: m=16, or m=1..512. Leave it out to allow any.
  n, k            The output and input features of a GEMM. For other ops, k is the columns.
  a, b, in, out   Formats. In a GEMM, a is the activations and b is the weights.
  variant         Optional: the one implementation to use, by a name that inspect lists.
Formats:
  f32, f16, bf16        Plain floats
  e4m3:128x128          FP8 with a scale for each block of 128 rows x 128 columns. The type may
                        also be e5m2 or int8, and the block any size, or row, or tensor.
  mxfp8, mxfp4, nvfp4   FP8 or FP4 with a scale for every 32 values, or every 16 in nvfp4
  A suffix changes the type of the scales (:e8m0, :bf16, :f16) or their layout (:colmajor,
  :swizzled, :swizzled8x4). docs/formats.md has the other keys, such as bias and groups.)";

inline constexpr const char* kProgram = R"(Examples:
  See what this machine can run, then time one layer on it:
  blockjit info
  blockjit bench 'gemm m=1..512 n=4096 k=4096 a=bf16 b=e4m3:128x128 out=bf16'

The text in quotes is a spec, which describes one kernel. "blockjit bench --help" explains specs,
and every other command has a --help with examples.)";

inline constexpr const char* kInfo = R"(Example:
  See which devices and compilers were found, and where kernels are cached:
  blockjit info)";

inline constexpr const char* kBench = R"(Examples:
  Time a layer with FP8 weights at several batch sizes:
  blockjit bench 'gemm m=1..512 n=4096 k=4096 a=bf16 b=e4m3:128x128 out=bf16'

  Compare the planner's choice with the other variants, in a table and a plot:
  blockjit bench --variants --plot speed.svg 'gemm m=1..64 n=4096 k=4096 a=bf16 b=mxfp4 out=bf16')";

inline constexpr const char* kTune = R"(Example:
  Find the fastest variants on this machine. Programs that share the cache then use them:
  blockjit tune 'gemm m=1..512 n=4096 k=4096 a=bf16 b=e4m3:128x128 out=bf16')";

inline constexpr const char* kCheck = R"(Examples:
  Check that every kind of kernel gives right results on this machine:
  blockjit check

  Check one kernel, as it is stored in the folder "kernels":
  blockjit check --cache-dir kernels 'gemm n=4096 k=4096 a=bf16 b=e4m3:128x128 out=bf16')";

inline constexpr const char* kInspect = R"(Examples:
  See which variant runs at each batch size:
  blockjit inspect 'gemm n=4096 k=4096 a=bf16 b=e4m3:128x128 out=bf16'

  Save the CUDA source of a kernel's variants. This needs no GPU:
  blockjit inspect --source --target sm_90a 'quantize k=4096 in=bf16 out=nvfp4' > quantize.cu

With --source, only code goes to standard output, and the plan goes to standard error. If there
are several variants, each follows a comment line that starts "==== variant" and names it.)";

inline constexpr const char* kPrewarm = R"(Examples:
  Compile one kernel for two kinds of machine, into a folder that you can ship:
  blockjit prewarm --target avx2,sm_90a --cache-dir kernels 'quantize k=4096 in=bf16 out=nvfp4'

  Compile every kernel that the checkpoint in "my-model" needs on this machine:
  blockjit prewarm --model my-model

  After an upgrade, give no specs to rebuild a folder from its own manifest:
  blockjit prewarm --cache-dir kernels)";

inline constexpr const char* kCache = R"(Examples:
  See what is cached, then shrink the cache to 2 GB:
  blockjit cache list
  blockjit cache prune --max-size 2G)";

inline constexpr const char* kCacheList = R"(Example:
  See which kernels the folder "kernels" holds:
  blockjit cache list --cache-dir kernels)";

inline constexpr const char* kCacheVerify = R"(Example:
  Check the folder "kernels" before you ship it:
  blockjit cache verify --cache-dir kernels)";

inline constexpr const char* kCachePrune = R"(Example:
  Shrink the cache to 2 GB, by removing the least recently used kernels:
  blockjit cache prune --max-size 2G)";

inline constexpr const char* kCacheClear = R"(Example:
  Remove every kernel from the folder "kernels":
  blockjit cache clear --cache-dir kernels)";

inline constexpr const char* kConvert = R"(Examples:
  Quantize the checkpoint in "my-model" to FP8:
  blockjit convert my-model my-model-fp8 --to fp8

  See how large it would be in NVFP4 with its down projections left alone, and write nothing:
  blockjit convert my-model my-model-nvfp4 --to nvfp4 --skip "*.down_proj" --dry-run)";

}  // namespace blockjit::cli::help
