// A small inference engine, with the public API alone: test-engine MODEL TP DEVICE [every-m]
//
// It builds each rank's layers of a Llama in every way that `Linear` offers, and prints the
// runtime's counts. Started as root, it first becomes another user.

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <string>
#include <vector>

#include <blockjit/blockjit.hpp>

namespace bj = blockjit;

namespace {

constexpr uid_t kNobody = 65534;
constexpr std::int64_t kMostRows = 16384;

class Rank {
 public:
  Rank(const bj::Checkpoint& model, int rank, int ranks)
      : model_(model), rank_(rank), ranks_(ranks) {}

  /// What one `Linear` each is made of.
  [[nodiscard]] std::vector<std::vector<bj::LinearWeights>> groups() const {
    return {{rows("self_attn.k_proj")},
            {rows("self_attn.q_proj"), rows("self_attn.k_proj"), rows("self_attn.v_proj")},
            {cols("self_attn.o_proj")},
            {rows("mlp.gate_proj"), rows("mlp.up_proj")},
            {cols("mlp.down_proj")}};
  }

 private:
  [[nodiscard]] bj::Slice share(std::int64_t extent) const {
    return {extent * rank_ / ranks_, extent * (rank_ + 1) / ranks_};
  }

  [[nodiscard]] bj::LinearWeights rows(const std::string& name) const {
    bj::LinearWeights weights = model_.weights("model.layers.0." + name);
    weights.n = share(weights.codes.shape()[0]);
    return weights;
  }

  [[nodiscard]] bj::LinearWeights cols(const std::string& name) const {
    bj::LinearWeights weights = model_.weights("model.layers.0." + name);
    weights.k = share(weights.codes.shape()[1]);
    return weights;
  }

  const bj::Checkpoint& model_;
  int rank_;
  int ranks_;
};

/// The layers are one matrix's, built in every way. The input is all 0.875, which FP8 holds
/// exactly, so every row of every output must be the same.
void run_every_m(const std::vector<bj::Linear>& layers) {
  const std::int64_t n = layers.front().n();
  const std::int64_t k = layers.front().k();
  const std::vector<float> in(kMostRows * k, 0.875F);
  std::vector<float> out(kMostRows * n);
  std::vector<float> first;
  for (std::int64_t m = 1; m <= kMostRows; ++m) {
    float* const last = &out[(m - 1) * n];
    std::fill_n(last, n, NAN);
    layers[m % layers.size()](
        {.in = {in.data(), bj::f32, {m, k}}, .out = {out.data(), bj::f32, {m, n}}});
    if (m == 1) first.assign(last, last + n);
    if (std::ranges::count(first, 0.0F) == n) throw std::runtime_error("the results are all zero");
    for (std::int64_t i = 0; i < n; ++i) {
      if (std::abs(last[i] - first[i]) <= 1e-3F * (1 + std::abs(first[i]))) continue;
      throw std::runtime_error("a wrong result at M = " + std::to_string(m));
    }
  }
}

void run(const std::vector<std::string>& words) {
  const int ranks = std::stoi(words.at(2));
  const bj::Device device = bj::Device::parse(words.at(3));
  ::dlopen("libcuda.so.1", RTLD_NOW);  // The other user may be unable to reach the build's folder.
  if (::geteuid() == 0 && (::setgid(kNobody) != 0 || ::setuid(kNobody) != 0)) {
    throw std::runtime_error("cannot become another user");
  }

  const bj::Checkpoint model(words.at(1));
  bj::CacheCounts counts;
  std::vector<bj::Linear> smallest;
  for (const int threads : {1, 2, 3}) {
    bj::Runtime runtime({.num_threads = threads});
    for (int rank = 0; rank < ranks; ++rank) {
      for (const auto& parts : Rank(model, rank, ranks).groups()) {
        for (const int way : {0, 1, 2, 3}) {
          const bj::LinearOptions options{
              .in = bj::f32, .quantize_input = way >= 2, .pack = way % 2 == 1, .device = device};
          const bj::Linear layer = bj::Linear::fused(runtime, parts, options);
          if (smallest.size() < 4U * threads) smallest.push_back(layer);
        }
      }
    }
    counts.compiled += runtime.counts().compiled;
    counts.cached += runtime.counts().cached;
  }
  if (words.size() > 4) run_every_m(smallest);
  std::cout << R"({"compiled": )" << counts.compiled << R"(, "cached": )" << counts.cached << "}\n";
}

}  // namespace

int main(int argc, char** argv) try {
  run({argv, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
