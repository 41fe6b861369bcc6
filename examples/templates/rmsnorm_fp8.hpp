// RMSNorm and FP8 quantize in one kernel:
//
//     out = quantize(x / sqrt(mean(x * x) + eps) * weight)
//
// These declarations serve both rmsnorm_fp8.cpp, for CPUs, and rmsnorm_fp8.cu, for GPUs.
#pragma once

#pragma blockjit entry rmsnorm_fp8

#pragma blockjit constant int K
#pragma blockjit constant dtype In = bf16
// clang-format off
#pragma blockjit constant format Out = e4m3:1x128
// clang-format on

#pragma blockjit input In x[M, K] strided
#pragma blockjit input In weight[K]
#pragma blockjit output Out out[M, K] strided
#pragma blockjit scalar float eps = 1e-6

static_assert(Out::kBlockRows == 1,
              "each row is normalized alone, so a block must be one row high");

/// The elements that share a scale.
constexpr long kBlock = blockjit::least<long>(Out::kBlockCols, K);
static_assert(K > 0 && kBlock % 32 == 0 && K % kBlock == 0,
              "a row must be whole blocks, and a block a multiple of 32 elements");
