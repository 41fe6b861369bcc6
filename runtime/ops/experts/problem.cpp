#include "runtime/ops/experts/problem.hpp"

#include <cmath>
#include <numeric>

#include "runtime/ops/experts/reference.hpp"

namespace blockjit::measure {
namespace {

/// The reference decodes all the weights of each token's experts, which is slow.
constexpr std::int64_t kCheckedTokens = 2;

}  // namespace

std::unique_ptr<Problem> make_problem(const ExpertsSpec& spec, const Setting& setting) {
  return std::make_unique<ExpertsProblem>(spec, setting);
}

RandomRouter::RandomRouter(const ExpertsSpec& spec, std::int64_t m)
    : shape_{m, spec.top_k}, random_(m), deck_(spec.count), ids_(m * spec.top_k) {
  std::uniform_real_distribution<float> share(0.5F, 1.5F);
  while (weights_.size() < ids_.size())
    weights_.push_back(share(random_) / static_cast<float>(spec.top_k));
  restart();
}

void RandomRouter::next() {
  for (std::size_t slot = 0; slot < ids_.size(); ++slot) {
    const std::size_t dealt = slot % shape_[1] % deck_.size();
    std::swap(deck_[dealt], deck_[dealt + random_() % (deck_.size() - dealt)]);
    ids_[slot] = deck_[dealt];
  }
}

void RandomRouter::restart() {
  random_.seed(shape_[0]);
  std::iota(deck_.begin(), deck_.end(), 0);
  next();
}

double RandomRouter::active_experts() const {
  const auto count = static_cast<double>(deck_.size());
  const double missed = std::max(0.0, 1 - static_cast<double>(shape_[1]) / count);
  return count * (1 - std::pow(missed, shape_[0]));
}

ExpertsProblem::ExpertsProblem(const ExpertsSpec& spec, const Setting& setting)
    : spec_(spec),
      setting_(setting),
      gate_up_(gate_up_of(spec), setting, 1),
      down_(down_of(spec), setting, 2) {}

void ExpertsProblem::set_m(std::int64_t m) {
  static constexpr float kEncodeScale = 1;
  m_ = m;
  router_ = std::make_unique<RandomRouter>(spec_, m);
  in_ = std::make_unique<OwnedMatrix>(RandomMatrix{spec_.a, m, spec_.hidden}, 3);
  out_ = std::make_unique<OwnedMatrix>(RandomMatrix{spec_.out, m, spec_.hidden}, 4);
  args_ = {.in = in_->operand(),
           .ids = router_->ids(),
           .weights = router_->weights(),
           .gate_up = gate_up_.plain(),
           .down = down_.plain(),
           .out = out_->operand().values(),
           .gate_up_bias = gate_up_.bias(),
           .down_bias = down_.bias()};
  if (has_global_scale(spec_.a)) args_.inner_encode_scale = {&kEncodeScale, f32, {}};
  expected_ = reference::experts(spec_, args_, reference::sample(m, kCheckedTokens));
}

Entrant ExpertsProblem::enter(const Spec& spec) {
  const ExpertsKernel kernel = setting_.runtime.compile(spec.experts(), device_of(setting_.gpu));
  const std::string& variant = kernel.variant(group_rows(spec, m_), setting_.times_in_place());
  double error = 0;
  router_->restart();
  for (const Weights weights : setting_.weights) {
    out_->erase();
    run(kernel, weights);
    const std::vector<double> actual =
        reference::read(args_.out, reference::sample(m_, kCheckedTokens),
                        reference::sample(spec_.hidden, spec_.hidden));
    error = std::max(error,
                     checked_error(spec, variant, m_, reference::relative_error(actual, expected_),
                                   reference::tolerance(spec_)));
  }
  const auto timed = [this, kernel] {
    router_->next();
    run(kernel, setting_.weights.front());
  };
  return {.variant = variant, .error = error, .contender = {timed, 1}};
}

Cost ExpertsProblem::cost() const {
  const double weights =
      router_->active_experts() * (gate_up_.matrix_bytes() + down_.matrix_bytes());
  return {.bytes = weights + static_cast<double>(in_->bytes() + out_->bytes()),
          .flops = 6.0 * static_cast<double>(m_ * spec_.top_k) *
                   static_cast<double>(spec_.hidden * spec_.inner)};
}

void ExpertsProblem::run(const ExpertsKernel& kernel, Weights weights) {
  args_.gate_up = gate_up_.next(weights);
  args_.down = down_.next(weights);
  kernel(args_);
}

}  // namespace blockjit::measure
