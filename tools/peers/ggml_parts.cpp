#include "tools/peers/ggml_parts.hpp"

#include <fmt/format.h>
#include <ggml-alloc.h>

#include <cstring>
#include <stdexcept>

namespace blockjit::peers {
namespace {

ggml_backend_buffer_type_t repacking_buffer_type() {
  const ggml_backend_reg_t cpu = ggml_backend_cpu_reg();
  const auto extra_types = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
      ggml_backend_reg_get_proc_address(cpu, "ggml_backend_dev_get_extra_bufts"));
  for (auto* type = extra_types(ggml_backend_reg_dev_get(cpu, 0)); *type != nullptr; ++type) {
    if (std::string_view(ggml_backend_buft_name(*type)) == "CPU_REPACK") return *type;
  }
  throw std::runtime_error("ggml must be built with GGML_CPU_REPACK");
}

}  // namespace

GgmlContext make_ggml_context() {
  constexpr std::size_t kMostTensors = 64;
  const std::size_t bytes = kMostTensors * ggml_tensor_overhead() + ggml_graph_overhead();
  return {ggml_init({.mem_size = bytes, .mem_buffer = nullptr, .no_alloc = true}), ggml_free};
}

// A ggml block is its scale bytes and then their codes. Under each scale, the first half of the
// codes are the low nibbles.
Storage fp4_storage(ggml_type type, const Operand& weights) {
  const Dims& shape = weights.values().shape();
  const std::size_t last = shape.size() - 1;
  const std::int64_t rows = last == 2 ? shape[0] * shape[1] : shape[0];
  const std::int64_t cols = shape[last];
  const std::int64_t width = cols / weights.scales().shape()[last];
  const auto write = [=](std::byte* to) {
    const auto* scales = static_cast<const std::byte*>(weights.scales().data());
    const auto* codes = static_cast<const std::byte*>(weights.values().data());
    const auto code = [&](std::int64_t i) { return codes[i >> 1] >> 4 * (i & 1) & std::byte{15}; };
    const std::int64_t block = ggml_blck_size(type);
    for (std::int64_t first = 0; first < rows * cols; first += width) {
      if (first % block == 0) to = std::copy_n(scales + first / width, block / width, to);
      for (std::int64_t i = first; i < first + width / 2; ++i)
        *to++ = code(i) | code(i + width / 2) << 4;
    }
  };
  return {.type = type, .rows = rows, .cols = cols, .write = write};
}

GgmlWeights::GgmlWeights(const Storage& storage, measure::Copies copies)
    : type_(storage.type),
      rows_(storage.rows),
      cols_(storage.cols),
      copies_(ggml_row_size(type_, cols_) * rows_, copies) {
  storage.write(copies_.host().data());
  if (storage.repacked) repack();
  copies_.replicate();
}

std::string GgmlWeights::name() const {
  return fmt::format("ggml {}{}", ggml_type_name(type_), repacking_ ? " repacked" : "");
}

ggml_tensor* GgmlWeights::tensor(ggml_context* context, std::int64_t count) {
  ggml_tensor* const tensor = ggml_new_tensor_3d(context, type_, cols_, rows_ / count, count);
  tensor->data = copies_.copy(0).data();
  tensor->buffer = repacking_.get();
  tensor->extra = repacked_kernels_;
  return tensor;
}

// The bytes come back into our rotation. The buffer stays, as its type is what selects the kernels.
void GgmlWeights::repack() {
  const GgmlContext context = make_ggml_context();
  ggml_tensor* const tensor = ggml_new_tensor_2d(context.get(), type_, cols_, rows_);
  repacking_.reset(
      ggml_backend_alloc_ctx_tensors_from_buft(context.get(), repacking_buffer_type()));
  repacked_kernels_ = tensor->extra;
  if (repacked_kernels_ == nullptr) throw std::runtime_error("ggml cannot repack this shape");
  ggml_backend_tensor_set(tensor, copies_.host().data(), 0, ggml_nbytes(tensor));
  std::memcpy(copies_.host().data(), tensor->data, ggml_nbytes(tensor));
}

GgmlRunner::GgmlRunner(int threads) : threads_(threads) {
  ggml_threadpool_params pool = ggml_threadpool_params_default(threads);
  pool_.reset(ggml_threadpool_new(&pool));
}

void GgmlRunner::plan(ggml_context* context, ggml_tensor* result) {
  graph_ = ggml_new_graph(context);
  ggml_build_forward_expand(graph_, result);
  plan_ = ggml_graph_plan(graph_, threads_, pool_.get());
  scratch_ = std::make_unique<Mapping>(plan_.work_size + 1);
  plan_.work_data = reinterpret_cast<std::uint8_t*>(scratch_->bytes().data());
}

void GgmlRunner::run() {
  if (ggml_graph_compute(graph_, &plan_) != GGML_STATUS_SUCCESS)
    throw std::runtime_error("ggml failed");
}

}  // namespace blockjit::peers
