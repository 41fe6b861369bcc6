#include "models/linear/expert_stack.hpp"

#include "codegen/fail.hpp"
#include "codegen/format_rules.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "models/linear/scales.hpp"
#include "models/linear/views.hpp"
#include "runtime/cuda/memory.hpp"

namespace blockjit::linear {
namespace {

constexpr ErrorCode kCode = ErrorCode::invalid_argument;

/// All that the parts of a stack must share.
std::string describe(const Part& part) {
  return fmt::format("{}x{} in {} with {} bias", length(part.n), length(part.k),
                     to_string(part.format.with_layout(ScaleLayout::rowmajor)),
                     part.bias ? to_string(part.bias.dtype()) : "no");
}

/// Matrices of equal heights, one above another, as a stack.
TensorView as_stack(const TensorView& all, std::int64_t count) {
  const std::int64_t rows = all.shape()[0] / count;
  const Dims& strides = all.strides();
  return view_at(all, 0, {count, rows, all.shape()[1]},
                 {rows * strides[0], strides[0], strides[1]});
}

}  // namespace

void ExpertStack::add(const std::vector<LinearWeights>& expert, InputQuantization quantize_input) {
  const std::string name = fmt::format("experts: experts[{}].{}", experts_.size(), name_);
  std::vector<Part>& parts = experts_.emplace_back();
  for (const LinearWeights& weights : expert) {
    const std::string own = expert.size() == 1 ? name : fmt::format("{}[{}]", name, parts.size());
    const Part& part = parts.emplace_back(own + ".", weights, quantize_input);
    if (describe(part) != describe(first()))
      fail(kCode, "{} is {}, but the first is {}", own, describe(part), describe(first()));
  }
  if (parts.empty() || parts.size() > 2 || parts.size() != experts_.front().size()) {
    fail(kCode, "{} has {}, but every expert must have 1, or every expert 2", name,
         counted(std::ssize(parts), "layer"));
  }
}

Format ExpertStack::format() const {
  Format all = common_format(experts_.front());
  for (const std::vector<Part>& parts : experts_) all = finer_format(all, common_format(parts));
  return all;
}

std::vector<float> ExpertStack::input_encode_scales() const {
  const auto of = [](const Part& part) { return part.input ? part.input->encode_scale : 1.0F; };
  std::vector<float> scales;
  scales.reserve(experts_.size());
  for (const std::vector<Part>& parts : experts_)
    scales.push_back(std::min(of(parts.front()), of(parts.back())));
  return scales;
}

ExpertStack::Stored ExpertStack::store(Runtime& runtime, const ExpertsSpec& spec,
                                       std::span<const float> encode_scales, Executor* executor,
                                       Store& store) const {
  const std::int64_t count = std::ssize(experts_);
  const Format& format = spec.b;
  const ScaleGrid grid(format, n(), k());
  Staged scales(format.scale_type(), {count * grid.rows, grid.cols});
  Staged bias(spec.bias.value_or(f32), {spec.bias ? count * n() : 0});
  for (std::int64_t expert = 0, row = 0; expert < count; ++expert) {
    scales.put(common_scales(experts_[expert], format).view(), expert * grid.rows);
    for (const Part& part : experts_[expert]) {
      if (part.bias) bias.put(part.bias, row);
      row += length(part.n);
    }
  }
  Stored stored{
      .bias = spec.bias ? view_at(store.keep(std::move(bias)), 0, {count, n()}, {}) : TensorView(),
      .alpha = store_alpha(encode_scales, store)};
  const TensorView grids = as_stack(store.keep(std::move(scales)), count);
  if (store.device().is_cuda()) {
    stored.weights = upload_codes(runtime, spec, grids, executor, store);
  } else {
    stored.packed = runtime.pack(as_stack(joined_codes(experts_, 1).view(), count), Device::cpu(),
                                 {.executor = executor});
    stored.weights = {stored.packed, grids};
  }
  return stored;
}

Staged ExpertStack::joined_codes(std::span<const std::vector<Part>> experts,
                                 std::int64_t row_alignment) const {
  Staged codes(first().format.element(), {std::ssize(experts) * n(), k()}, row_alignment);
  std::int64_t row = 0;
  for (const std::vector<Part>& parts : experts) {
    for (const Part& part : parts) {
      codes.put(part.codes, row);
      row += length(part.n);
    }
  }
  return codes;
}

Operand ExpertStack::upload_codes(Runtime& runtime, const ExpertsSpec& spec,
                                  const TensorView& scales, Executor* executor,
                                  Store& store) const {
  const Device device = store.device();
  const bool packs = takes_packed_on_gpu({.a = spec.a, .b = spec.b});
  const Staged like(spec.b.element(), {n(), k()}, kGpuRowAlignment);
  const std::size_t each = packs ? runtime.packed_bytes(like.view(), device) : like.bytes().size();
  const std::shared_ptr<void> owner = cuda::allocate(device, experts_.size() * each);
  store.share(owner);
  const std::span memory(static_cast<std::byte*>(owner.get()), experts_.size() * each);
  for (std::size_t expert = 0; expert < experts_.size(); ++expert) {
    const Staged codes = joined_codes({&experts_[expert], 1}, kGpuRowAlignment);
    const std::span room = memory.subspan(expert * each, each);
    if (packs) {
      static_cast<void>(runtime.pack(codes.view(), device, {.memory = room, .executor = executor}));
    } else {
      cuda::upload_to(device, room.data(), codes.bytes());
    }
  }
  if (packs) return {PackedWeights(memory, device), scales};
  const TensorView rows(memory.data(), spec.b.element(), {spec.count * n(), k()},
                        like.view().strides());
  return {as_stack(rows.on(device), spec.count), scales};
}

// A part's own alpha holds its own input's scale, in place of which its expert's is used.
TensorView ExpertStack::store_alpha(std::span<const float> encode_scales, Store& store) const {
  if (!first().alpha) return {};
  std::vector<float> alphas;
  for (std::size_t expert = 0; expert < experts_.size(); ++expert) {
    for (const Part& part : experts_[expert]) {
      const double change =
          part.input ? double{part.input->encode_scale} / encode_scales[expert] : 1;
      alphas.push_back(static_cast<float>(part.alpha.value_or(1) * change));
    }
  }
  return view_at(store.keep(alphas), 0, {std::ssize(experts_), std::ssize(experts_.front())}, {});
}

}  // namespace blockjit::linear
