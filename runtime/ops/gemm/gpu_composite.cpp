#include "runtime/ops/gemm/gpu_composite.hpp"

#include "runtime/ops/gemm/dense.hpp"
#include "templates/common/gpu_epilogue_block.hpp"

namespace blockjit {
namespace {

const GemmSpec& spec_of(const Kernel::State& kernel) { return std::get<GemmSpec>(kernel.spec); }

struct GpuScratch {
  GpuScratch(const Kernel::State& kernel, std::int64_t m, Carver& carver)
      : pass_rows(std::min(m, composite_pass_rows(spec_of(kernel).n, kernel.target))),
        row_bytes(round_up(bytes_of(f32, spec_of(kernel).n), kScratchAlignment)),
        sums{.data = carver.array<std::byte>(pass_rows * row_bytes).data(),
             .row_stride = row_bytes,
             .col_stride = sizeof(float)},
        of_dense(carver.array<std::byte>(static_cast<std::int64_t>(
            workspace_for(kernel.parts.front().scratch_bytes(pass_rows))))) {}

  std::int64_t pass_rows;
  std::int64_t row_bytes;
  RawMatrix sums;
  std::span<std::byte> of_dense;  ///< The dense GEMM's own workspace.
};

/// The output from row `first` on, which is a whole number of tiles of swizzled scales.
PassMatrix from_row(const GemmSpec& spec, const PassMatrix& out, std::int64_t first) {
  PassMatrix rest{.values = out.values.moved(first * out.values.row_stride)};
  if (!spec.quantized_out) return rest;
  const ScaleGrid before(*spec.quantized_out, first, out_cols(spec));
  rest.scales =
      out.scales.moved(before.swizzled() ? bytes_of(spec.quantized_out->scale_type(), before.size())
                                         : first * out.scales.row_stride);
  return rest;
}

/// Whether every 8 elements can be stored as a whole, or 16 bytes at a time.
bool takes_wide_stores(const RawMatrix& out, DType type) {
  return has_aligned_rows(out, byte_size(type), std::min(static_cast<int>(bytes_of(type, 8)), 16));
}

}  // namespace

std::int64_t gpu_composite_scratch(const Kernel::State& kernel, std::int64_t m) {
  Carver carver;
  const GpuScratch unplaced(kernel, m, carver);
  return carver.used();
}

void queue_gpu_composite(const Kernel::State& kernel, const CheckedGemm& checked,
                         const RawMatrix& encode_scale, void* scratch, void* stream) {
  const GemmSpec& spec = spec_of(kernel);
  Carver carver(scratch);
  const GpuScratch parts(kernel, checked.m, carver);

  // The dense GEMM reads alpha with a stride, which cannot describe a pair. So the epilogue applies
  // a pair, and always the bias, since that comes after alpha.
  GemmWeights weights = checked.weights;
  const RawMatrix bias = std::exchange(weights.bias, {}).first;
  const RawMatrix pair =
      weights.alpha_is_pair ? std::exchange(weights.alpha, {}).first : RawMatrix{};

  for (std::int64_t first = 0; first < checked.m; first += parts.pass_rows) {
    const std::int64_t rows = std::min(checked.m - first, parts.pass_rows);
    run_dense(kernel.parts.front(), weights,
              {.first = first,
               .count = rows,
               .a = checked.a.values,
               .a_scales = checked.a.scales,
               .out = parts.sums.moved(-first * parts.row_bytes),
               .workspace = {parts.of_dense.data(), parts.of_dense.size(), kernel.device},
               .stream = stream});

    const PassMatrix out = from_row(spec, checked.out, first);
    common::GpuEpilogueBlock block{
        .cast = {.pass = {},
                 .plain = parts.sums,
                 .codes = out.values,
                 .scales = out.scales,
                 .global_scale = encode_scale},
        .alpha_pair = pair,
        .bias = bias,
        .is_out_aligned = takes_wide_stores(out.values, out_format(spec).element()) ? 1 : 0};
    kernel.choices.front().code->run({.block = block.cast.pass, .m = rows, .stream = stream});
  }
}

}  // namespace blockjit
