#include <fmt/format.h>
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <ggml.h>

#include <cstdio>
#include <cstring>
#include <functional>
#include <stdexcept>
#include <vector>

#include "codegen/target_table.hpp"
#include "runtime/measure/rotation.hpp"
#include "runtime/reference/elements.hpp"
#include "tools/peers/peer.hpp"

namespace blockjit::peers {
namespace {

using Context = std::unique_ptr<ggml_context, decltype(&ggml_free)>;

Context make_context() {
  const std::size_t bytes = 3 * ggml_tensor_overhead() + ggml_graph_overhead();
  return {ggml_init({.mem_size = bytes, .mem_buffer = nullptr, .no_alloc = true}), ggml_free};
}

ggml_backend_buffer_type_t repacking_buffer_type() {
  const ggml_backend_reg_t cpu = ggml_backend_cpu_reg();
  const auto extra_types = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
      ggml_backend_reg_get_proc_address(cpu, "ggml_backend_dev_get_extra_bufts"));
  for (auto* type = extra_types(ggml_backend_reg_dev_get(cpu, 0)); *type != nullptr; ++type) {
    if (std::string_view(ggml_backend_buft_name(*type)) == "CPU_REPACK") return *type;
  }
  throw std::runtime_error("ggml must be built with GGML_CPU_REPACK");
}

struct Storage {
  ggml_type type;
  std::int64_t rows;
  std::int64_t cols;
  std::function<void(std::byte*)> write;
  bool repacked = false;
};

Storage quantized(ggml_type type, const Matrix& weights) {
  return {.type = type, .rows = weights.rows, .cols = weights.cols, .write = [=](std::byte* to) {
            ggml_quantize_chunk(type, weights.values.data(), to, 0, weights.rows, weights.cols,
                                nullptr);
          }};
}

// A ggml block is its scale bytes and then their codes. Under each scale, the first half of the
// codes are the low nibbles.
Storage fp4(ggml_type type, const Operand& weights) {
  const Dims& shape = weights.values().shape();
  const std::int64_t width = shape[1] / weights.scales().shape()[1];
  const auto write = [=](std::byte* to) {
    const auto* scales = static_cast<const std::byte*>(weights.scales().data());
    const auto code = [&](std::int64_t i) {
      return reference::load_bits(e2m1, weights.values().data(), i);
    };
    const std::int64_t block = ggml_blck_size(type);
    for (std::int64_t first = 0; first < shape[0] * shape[1]; first += width) {
      if (first % block == 0) to = std::copy_n(scales + first / width, block / width, to);
      for (std::int64_t i = first; i < first + width / 2; ++i) {
        *to++ = static_cast<std::byte>(code(i) | code(i + width / 2) << 4);
      }
    }
  };
  return {.type = type, .rows = shape[0], .cols = shape[1], .write = write};
}

/// One matrix product as llama.cpp runs it: a planned graph on a lasting thread pool.
class GgmlPeer final : public Peer {
 public:
  GgmlPeer(const Storage& weights, int threads)
      : type_(weights.type),
        threads_(threads),
        copies_(ggml_row_size(type_, weights.cols) * weights.rows) {
    weights.write(copies_.host().data());
    if (weights.repacked) repack(weights);
    copies_.replicate();
    ggml_threadpool_params pool = ggml_threadpool_params_default(threads);
    pool_.reset(ggml_threadpool_new(&pool));
  }

  [[nodiscard]] std::string name() const override {
    return fmt::format("ggml {}{}", ggml_type_name(type_), repacking_ ? " repacked" : "");
  }
  [[nodiscard]] double tolerance() const override { return 0.02; }

  measure::Work bind(const Matrix& a, const Matrix& out) override {
    context_ = make_context();
    ggml_tensor* const weights = ggml_new_tensor_2d(context_.get(), type_, a.cols, out.cols);
    ggml_tensor* const input = ggml_new_tensor_2d(context_.get(), GGML_TYPE_F32, a.cols, a.rows);
    ggml_tensor* const product = ggml_mul_mat(context_.get(), weights, input);
    weights->data = copies_.copy(0).data();
    weights->buffer = repacking_.get();
    weights->extra = repacked_kernels_;
    input->data = a.values.data();
    product->data = out.values.data();

    ggml_cgraph* const graph = ggml_new_graph(context_.get());
    ggml_build_forward_expand(graph, product);
    plan_ = ggml_graph_plan(graph, threads_, pool_.get());
    scratch_ = std::make_unique<Mapping>(plan_.work_size + 1);
    plan_.work_data = reinterpret_cast<std::uint8_t*>(scratch_->bytes().data());
    return [this, weights, graph] {
      weights->data = copies_.copy(copies_.next()).data();
      if (ggml_graph_compute(graph, &plan_) != GGML_STATUS_SUCCESS)
        throw std::runtime_error("ggml failed");
    };
  }

 private:
  // The bytes come back into our rotation. The buffer stays, as its type is what selects the
  // kernels.
  void repack(const Storage& weights) {
    const Context context = make_context();
    ggml_tensor* const tensor =
        ggml_new_tensor_2d(context.get(), type_, weights.cols, weights.rows);
    repacking_.reset(
        ggml_backend_alloc_ctx_tensors_from_buft(context.get(), repacking_buffer_type()));
    repacked_kernels_ = tensor->extra;
    if (repacked_kernels_ == nullptr) throw std::runtime_error("ggml cannot repack this shape");
    ggml_backend_tensor_set(tensor, copies_.host().data(), 0, ggml_nbytes(tensor));
    std::memcpy(copies_.host().data(), tensor->data, ggml_nbytes(tensor));
  }

  ggml_type type_;
  int threads_;
  measure::Rotation copies_;
  std::unique_ptr<ggml_threadpool, decltype(&ggml_threadpool_free)> pool_{nullptr,
                                                                          ggml_threadpool_free};
  std::unique_ptr<ggml_backend_buffer, decltype(&ggml_backend_buffer_free)> repacking_{
      nullptr, ggml_backend_buffer_free};
  void* repacked_kernels_ = nullptr;
  Context context_{nullptr, ggml_free};
  std::unique_ptr<Mapping> scratch_;
  ggml_cplan plan_{};
};

}  // namespace

std::string start_ggml(Target target) {
  ggml_cpu_init();
  const auto log = [](ggml_log_level level, const char* text, void* /*user*/) {
    if (level >= GGML_LOG_LEVEL_WARN) std::fputs(text, stderr);
  };
  ggml_log_set(log, nullptr);
  for (const auto& [feature, built] : {std::pair{"avx2", ggml_cpu_has_avx2()},
                                       {"fma", ggml_cpu_has_fma()},
                                       {"f16c", ggml_cpu_has_f16c()},
                                       {"avxvnni", ggml_cpu_has_avx_vnni()},
                                       {"avx512f", ggml_cpu_has_avx512()},
                                       {"avx512vbmi", ggml_cpu_has_avx512_vbmi()},
                                       {"avx512vnni", ggml_cpu_has_avx512_vnni()},
                                       {"avx512bf16", ggml_cpu_has_avx512_bf16()},
                                       {"amx-tile", ggml_cpu_has_amx_int8()}}) {
    if ((built != 0) == (std::ranges::count(llvm_features(target), feature) != 0)) continue;
    throw std::runtime_error(fmt::format("ggml must be built {} {}, to match {}",
                                         built != 0 ? "without" : "with", feature, target.name()));
  }
  if (ggml_cpu_has_llamafile() == 0)
    throw std::runtime_error("ggml must be built with GGML_LLAMAFILE");
  return fmt::format("ggml {} (llamafile GEMM on)", ggml_version());
}

std::unique_ptr<Peer> make_ggml_q8_0(const Matrix& weights, int threads) {
  return std::make_unique<GgmlPeer>(quantized(GGML_TYPE_Q8_0, weights), threads);
}

std::unique_ptr<Peer> make_ggml_bf16(const Matrix& weights, int threads) {
  return std::make_unique<GgmlPeer>(quantized(GGML_TYPE_BF16, weights), threads);
}

std::unique_ptr<Peer> make_ggml_nvfp4(const Operand& weights, int threads) {
  return std::make_unique<GgmlPeer>(fp4(GGML_TYPE_NVFP4, weights), threads);
}

std::unique_ptr<Peer> make_ggml_mxfp4(const Operand& weights, int threads) {
  return std::make_unique<GgmlPeer>(fp4(GGML_TYPE_MXFP4, weights), threads);
}

std::unique_ptr<Peer> make_ggml_mxfp4_repacked(const Operand& weights, int threads) {
  Storage storage = fp4(GGML_TYPE_MXFP4, weights);
  storage.repacked = true;
  return std::make_unique<GgmlPeer>(storage, threads);
}

}  // namespace blockjit::peers
