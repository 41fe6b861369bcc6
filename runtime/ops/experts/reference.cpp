#include "runtime/ops/experts/reference.hpp"

#include "codegen/ops/experts.hpp"

namespace blockjit::reference {
namespace {

/// One expert's result for each of `tokens`.
std::vector<std::vector<double>> through_expert(const ExpertsSpec& spec, const ExpertsArgs& args,
                                                std::int64_t expert, const Indices& tokens) {
  const GemmArgs gate_up{
      .a = args.in, .b = args.gate_up, .bias = args.gate_up_bias, .alpha = args.gate_up_alpha};
  const auto encode_scale =
      static_cast<float>(args.inner_encode_scale ? at(args.inner_encode_scale, expert) : 1);
  // A code times its scale is rounded here only if that is an f32, and then by 2^-24.
  std::vector<float> inner;
  for (const std::vector<double>& row : output_rows(gate_up_of(spec), gate_up, expert, tokens)) {
    const std::vector<double> values = rounded(spec.a, row, encode_scale);
    inner.insert(inner.end(), values.begin(), values.end());
  }
  GemmSpec down = down_of(spec);
  down.a = f32;
  const std::int64_t rows = std::ssize(tokens);
  return output_rows(down,
                     {.a = TensorView(inner.data(), f32, {rows, spec.inner}),
                      .b = args.down,
                      .bias = args.down_bias,
                      .alpha = args.down_alpha},
                     expert, sample(rows, rows));
}

}  // namespace

std::vector<double> experts(const ExpertsSpec& spec, const ExpertsArgs& args,
                            const Indices& tokens) {
  std::vector<double> out(tokens.size() * spec.hidden);
  for (std::int64_t expert = 0; expert < spec.count; ++expert) {
    Indices routed;
    std::vector<std::pair<double*, double>> sums_and_weights;
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      for (std::int64_t choice = 0; choice < spec.top_k; ++choice) {
        if (at(args.ids, tokens[i], choice) != static_cast<double>(expert)) continue;
        routed.push_back(tokens[i]);
        sums_and_weights.emplace_back(&out[i * spec.hidden], at(args.weights, tokens[i], choice));
      }
    }
    if (routed.empty()) continue;
    const auto results = through_expert(spec, args, expert, routed);
    for (std::size_t i = 0; i < routed.size(); ++i) {
      const auto [sums, weight] = sums_and_weights[i];
      for (std::int64_t col = 0; col < spec.hidden; ++col) sums[col] += weight * results[i][col];
    }
  }
  return out;
}

double tolerance(const ExpertsSpec& spec) { return tolerance(spec.out) + tolerance_after(spec.a); }

}  // namespace blockjit::reference
