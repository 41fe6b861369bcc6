#include <deque>

#include "tools/peers/experts_peer.hpp"
#include "tools/peers/ggml_parts.hpp"

namespace blockjit::peers {
namespace {

Storage q8_0_storage(Runtime& runtime, const Format& format, const Operand& stack) {
  const std::int64_t count = stack.values().shape()[0];
  const std::int64_t n = stack.values().shape()[1];
  const std::int64_t k = stack.values().shape()[2];
  const auto dequantize = runtime.compile(DequantizeSpec{.k = k, .in = format, .out = f32});
  const auto write = [=](std::byte* to) {
    std::vector<float> values(n * k);
    for (std::int64_t expert = 0; expert < count; ++expert) {
      dequantize({.in = matrix_of(stack, expert), .out = {values.data(), f32, {n, k}}});
      to += ggml_quantize_chunk(GGML_TYPE_Q8_0, values.data(), to, 0, n, k, nullptr);
    }
  };
  return {.type = GGML_TYPE_Q8_0, .rows = count * n, .cols = k, .write = write};
}

/// The graph that llama.cpp builds for experts whose gate and up are one tensor.
class GgmlExperts final : public ExpertsPeer {
 public:
  GgmlExperts(ExpertsSpec spec, const Storage& gate_up, const Storage& down, int threads)
      : spec_(std::move(spec)),
        gate_up_(gate_up, measure::Copies::one),
        down_(down, measure::Copies::one),
        runner_(threads) {}

  [[nodiscard]] std::string name() const override { return down_.name(); }
  [[nodiscard]] bool is_exact() const override { return false; }

  measure::Timer bind(const Matrix& in, measure::RandomRouter& router, const Matrix& out) override {
    context_ = make_ggml_context();
    memory_.clear();
    ggml_context* const context = context_.get();
    const std::int64_t m = in.rows;
    ggml_tensor* const input = ggml_new_tensor_3d(context, GGML_TYPE_F32, in.cols, 1, m);
    ggml_tensor* const ids = ggml_new_tensor_2d(context, GGML_TYPE_I32, spec_.top_k, m);
    ggml_tensor* const shares = ggml_new_tensor_3d(context, GGML_TYPE_F32, 1, spec_.top_k, m);
    input->data = in.values.data();
    // ggml has no read-only tensors.
    ids->data = const_cast<void*>(router.ids().data());         // NOLINT(*-const-cast)
    shares->data = const_cast<void*>(router.weights().data());  // NOLINT(*-const-cast)

    const auto product = [&](GgmlWeights& weights, ggml_tensor* rows) {
      return placed(ggml_mul_mat_id(context, weights.tensor(context, spec_.count), rows, ids));
    };
    ggml_tensor* const inner = placed(ggml_swiglu(context, product(gate_up_, input)));
    ggml_tensor* const parts = ggml_mul_inplace(context, product(down_, inner), shares);
    const auto part = [&](std::int64_t slot) {
      return ggml_view_2d(context, parts, in.cols, m, parts->nb[2], slot * parts->nb[1]);
    };
    ggml_tensor* sum = part(0);
    for (std::int64_t slot = 1; slot < spec_.top_k; ++slot) {
      sum = ggml_add(context, sum, part(slot));
      sum->data = out.values.data();
    }
    runner_.plan(context, sum);
    return measure::by_wall_clock([this, &router] {
      router.next();
      runner_.run();
    });
  }

 private:
  ggml_tensor* placed(ggml_tensor* tensor) {
    tensor->data = memory_.emplace_back(ggml_nbytes(tensor)).bytes().data();
    return tensor;
  }

  ExpertsSpec spec_;
  GgmlWeights gate_up_;
  GgmlWeights down_;
  GgmlRunner runner_;
  GgmlContext context_{nullptr, ggml_free};
  std::deque<Mapping> memory_;
};

}  // namespace

void add_ggml_experts(ExpertsPeers& peers, Runtime& runtime, const ExpertsWeights& weights,
                      int threads) {
  const Format& format = weights.spec.b;
  const auto storage = [&](const Operand& stack) {
    if (format.element() == e4m3) return q8_0_storage(runtime, format, stack);
    return fp4_storage(format == nvfp4 ? GGML_TYPE_NVFP4 : GGML_TYPE_MXFP4, stack);
  };
  Storage gate_up = storage(weights.gate_up);
  Storage down = storage(weights.down);
  peers.push_back(std::make_unique<GgmlExperts>(weights.spec, gate_up, down, threads));
  if (format != mxfp4) return;
  gate_up.repacked = down.repacked = true;
  peers.push_back(std::make_unique<GgmlExperts>(weights.spec, gate_up, down, threads));
}

}  // namespace blockjit::peers
