// What ggml's dense layers and its experts have in common.
#pragma once

#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <ggml.h>

#include <functional>
#include <memory>

#include "runtime/measure/rotation.hpp"
#include "tools/peers/peer.hpp"

namespace blockjit::peers {

using GgmlContext = std::unique_ptr<ggml_context, decltype(&ggml_free)>;

/// Room for one graph and its tensors, but not for their data.
GgmlContext make_ggml_context();

/// How to write a matrix in one of ggml's types.
struct Storage {
  ggml_type type;
  std::int64_t rows;
  std::int64_t cols;
  std::function<void(std::byte*)> write;
  bool repacked = false;
};

/// Our very codes and scales, which must be dense and row-major. A stack becomes one tall matrix.
Storage fp4_storage(ggml_type type, const Operand& weights);

class GgmlWeights {
 public:
  GgmlWeights(const Storage& storage, measure::Copies copies);

  [[nodiscard]] std::string name() const;
  /// The weights as a stack of `count` matrices.
  ggml_tensor* tensor(ggml_context* context, std::int64_t count);
  void* next_copy() { return copies_.copy(copies_.next()).data(); }

 private:
  void repack();

  ggml_type type_;
  std::int64_t rows_;
  std::int64_t cols_;
  measure::Rotation copies_;
  std::unique_ptr<ggml_backend_buffer, decltype(&ggml_backend_buffer_free)> repacking_{
      nullptr, ggml_backend_buffer_free};
  void* repacked_kernels_ = nullptr;
};

/// Runs a graph as llama.cpp does: planned once, on a lasting thread pool.
class GgmlRunner {
 public:
  explicit GgmlRunner(int threads);

  void plan(ggml_context* context, ggml_tensor* result);
  void run();

 private:
  int threads_;
  std::unique_ptr<ggml_threadpool, decltype(&ggml_threadpool_free)> pool_{nullptr,
                                                                          ggml_threadpool_free};
  ggml_cgraph* graph_ = nullptr;
  std::unique_ptr<Mapping> scratch_;
  ggml_cplan plan_{};
};

}  // namespace blockjit::peers
