#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include <blockjit/operand.hpp>
#include <blockjit/target.hpp>

#include "runtime/measure/timing.hpp"

namespace blockjit::peers {

/// Dense row-major f32.
struct Matrix {
  std::span<float> values;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
};

/// Another library's way to run a layer. It converts the weights once, to rotating copies.
class Peer {
 public:
  Peer() = default;
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  virtual ~Peer() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  /// The relative error that its own rounding of the operands can explain.
  [[nodiscard]] virtual double tolerance() const = 0;
  /// A call that computes out = a * transpose(weights). It is valid until the next `bind`.
  virtual measure::Work bind(const Matrix& a, const Matrix& out) = 0;
};

/// Each `start_` function holds its library to a target's instructions, or throws, and describes
/// it.
std::string start_ggml(Target target);
std::unique_ptr<Peer> make_ggml_q8_0(const Matrix& weights, int threads);
std::unique_ptr<Peer> make_ggml_bf16(const Matrix& weights, int threads);
/// These get our very codes and scales, which must be dense and row-major.
std::unique_ptr<Peer> make_ggml_nvfp4(const Operand& weights, int threads);
std::unique_ptr<Peer> make_ggml_mxfp4(const Operand& weights, int threads);
/// In the interleaved layout that llama.cpp converts MXFP4 to when it loads a model.
std::unique_ptr<Peer> make_ggml_mxfp4_repacked(const Operand& weights, int threads);

std::string start_onednn(Target target);
/// With weights in `type`: f32, or else bf16 or E4M3 with bf16 activations. Null if oneDNN has only
/// its reference code for that, or nothing.
std::unique_ptr<Peer> make_onednn(const Matrix& weights, DType type);
/// A hit in oneDNN's primitive cache, from a primitive descriptor that is already made.
measure::Work onednn_cache_hit(std::int64_t m, std::int64_t n, std::int64_t k);

}  // namespace blockjit::peers
