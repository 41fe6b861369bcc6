#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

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
  /// Times out = a * transpose(weights). Its first use writes `out`. It is valid until the next
  /// `bind`.
  virtual measure::Timer bind(const Matrix& a, const Matrix& out) = 0;
};

/// The instructions that every contender is held to.
struct Instructions {
  Target target;
  bool adds_vnni = false;  ///< To a target that lacks it.
};

/// Each `start_` function holds its library to them, or throws, and describes it.
std::string start_ggml(const Instructions& held);
std::unique_ptr<Peer> make_ggml_q8_0(const Matrix& weights, int threads);
std::unique_ptr<Peer> make_ggml_bf16(const Matrix& weights, int threads);
/// These get our very codes and scales, which must be dense and row-major.
std::unique_ptr<Peer> make_ggml_nvfp4(const Operand& weights, int threads);
std::unique_ptr<Peer> make_ggml_mxfp4(const Operand& weights, int threads);
/// In the interleaved layout that llama.cpp converts MXFP4 to when it loads a model.
std::unique_ptr<Peer> make_ggml_mxfp4_repacked(const Operand& weights, int threads);

/// oneDNN's name for them, such as "avx512_core".
std::string onednn_name(const Instructions& held);
std::string start_onednn(const Instructions& held);
/// With weights in `type`: f32, or else bf16 or E4M3 with bf16 activations. Null if oneDNN has only
/// its reference code for that, or nothing.
std::unique_ptr<Peer> make_onednn(const Matrix& weights, DType type);
/// A hit in oneDNN's primitive cache, from a primitive descriptor that is already made.
measure::Work onednn_cache_hit(std::int64_t m, std::int64_t n, std::int64_t k);

/// Starts `command`, which must speak as gemm_peer.py does. Null if it cannot run this layer.
std::unique_ptr<Peer> make_process_peer(const std::string& name, std::vector<std::string> command,
                                        const Operand& weights);

}  // namespace blockjit::peers
