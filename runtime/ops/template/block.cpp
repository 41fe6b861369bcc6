#include "runtime/ops/template/block.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <cstring>

#include "codegen/text.hpp"
#include "runtime/base/view_check.hpp"

namespace blockjit::user {
namespace {

constexpr ErrorCode kCode = ErrorCode::invalid_argument;

/// In the order of `Argument::value`.
constexpr std::array kGivenKinds{"a tensor", "an int", "a float", "a bool"};

/// A kernel reads its tensors through pointers of their own types.
void need_alignment(const std::string& label, const TensorView& view, const ViewCheck& checked,
                    std::int64_t declared) {
  const std::int64_t alignment = std::max<std::int64_t>(declared, byte_size(view.dtype()));
  if (element_count(view.shape()) == 0) return;
  auto offsets = reinterpret_cast<std::uintptr_t>(view.data());
  for (std::size_t dim = 0; dim + 1 < view.shape().size(); ++dim)
    offsets |= checked.byte_stride(dim);
  if ((offsets & (alignment - 1)) == 0) return;
  fail(kCode, "{} is at {} with strides {}, but each row must start at a multiple of {} bytes",
       label, view.data(), to_string(view.strides()), alignment);
}

void need_layout(const std::string& label, const TensorView& view, const DeclaredTensor& tensor) {
  const Dims& shape = view.shape();
  if (is_fp4(view.dtype()) && (shape.size() == 0 || shape[shape.size() - 1] % 2 != 0))
    fail(kCode, "{} has shape {}, but a row of e2m1 must fill whole bytes", label,
         to_string(shape));
  if (element_count(shape) == 0) return;
  std::int64_t dense = 1;
  for (std::size_t dim = shape.size(); dim-- > 0; dense *= shape[dim]) {
    const bool is_last = dim + 1 == shape.size();
    if (shape[dim] == 1 || view.strides()[dim] == dense || (tensor.is_strided && !is_last))
      continue;
    fail(kCode, "{} has shape {} and strides {}, but {}", label, to_string(shape),
         to_string(view.strides()),
         is_last ? "its last stride must be 1"
                 : "must be contiguous, since the template does not declare it strided");
  }
}

}  // namespace

Block::Block(const Instance& instance, std::span<const Argument> arguments, Device device)
    : instance_(instance), declared_(instance.declared()), device_(device), slots_(instance.slots) {
  match(arguments);
  find_sizes();
  // A shape may use an int, which is always declared before it.
  for (std::size_t index = 0; index < declared_.arguments.size(); ++index) {
    if (declared_.arguments[index].tensor() != nullptr) {
      append(tensor_at(index));
      continue;
    }
    const DeclaredScalar::Number number = scalar_at(index);
    if (const auto* integer = std::get_if<std::int64_t>(&number))
      slots_[kFirstArgumentSlot + index] = *integer;
    std::visit([&](auto value) { append(value); }, number);
  }
  for (std::size_t size = 0; size < declared_.sizes.size(); ++size)
    append(slots_[kFirstSizeSlot + size]);
}

const Slots& Block::slots_for(const Instance& variant) {
  std::copy_n(variant.slots.begin(), variant.constants.size(), slots_.begin());
  return slots_;
}

void* Block::finish(std::int64_t tasks) {
  append(tasks);
  return bytes_.data();
}

template <typename Field>
void Block::append(const Field& field) {
  std::memset(&bytes_[filled_], 0, 8);
  std::memcpy(&bytes_[filled_], &field, sizeof field);
  filled_ += round_up(sizeof field, 8);
}

void Block::match(std::span<const Argument> arguments) {
  const std::vector<DeclaredArgument>& all = declared_.arguments;
  for (const Argument& argument : arguments) {
    const auto found = std::ranges::find(all, argument.name, &DeclaredArgument::name);
    if (found == all.end()) {
      std::vector<std::string_view> names(all.size());
      std::ranges::transform(all, names.begin(), &DeclaredArgument::name);
      fail(kCode, "{}: unknown argument {}; the template declares: {}", declared_.entry,
           quote(argument.name), fmt::join(names, ", "));
    }
    if (std::exchange(given_[found - all.begin()], &argument) != nullptr)
      fail(kCode, "{} is given twice", found->label);
  }
}

/// It has no view if an optional tensor is left out.
const Operand& Block::operand_at(std::size_t index) const {
  static const Operand kNothing;
  const DeclaredArgument& argument = declared_.arguments[index];
  const Operand* const operand =
      given_[index] == nullptr ? &kNothing : std::get_if<Operand>(&given_[index]->value);
  if (operand != nullptr && operand->packed())
    fail(kCode, "{} is packed, but a template takes only views", argument.label);
  if (operand != nullptr &&
      (operand->values() || (argument.tensor()->is_optional && !operand->scales())))
    return *operand;
  fail(kCode, "{} is {}, but must be a tensor of {} with shape {}", argument.label,
       operand == nullptr ? kGivenKinds.at(given_[index]->value.index()) : "missing",
       to_string(instance_.formats[index]), argument.tensor()->shape_text());
}

void Block::find_sizes() {
  for (std::size_t size = 0; size < declared_.sizes.size(); ++size) {
    const auto& source = declared_.sizes[size].source;
    if (!source) continue;
    const auto [index, dim] = *source;
    const DeclaredArgument& argument = declared_.arguments[index];
    const Dims& shape = operand_at(index).values().shape();
    if (shape.size() != argument.tensor()->shape.size() || shape[dim] > kMaxRows) {
      fail(kCode, "{} has shape {}, but must be {} with {} at most {}", argument.label,
           to_string(shape), argument.tensor()->shape_text(), declared_.sizes[size].name, kMaxRows);
    }
    slots_[kFirstSizeSlot + size] = shape[dim];
  }
}

DeclaredScalar::Number Block::scalar_at(std::size_t index) const {
  const DeclaredArgument& argument = declared_.arguments[index];
  const auto& scalar = std::get<DeclaredScalar>(argument.form);
  const std::string_view kind = DeclaredScalar::kKinds.at(scalar.value.index());
  if (given_[index] == nullptr) {
    if (scalar.has_default) return scalar.value;
    fail(kCode, "{} is missing; it is a scalar {} with no default", argument.label, kind);
  }
  const auto& given = given_[index]->value;
  const auto* const integer = std::get_if<std::int64_t>(&given);
  const auto* const real = std::get_if<double>(&given);
  const auto* const flag = std::get_if<bool>(&given);
  if (std::holds_alternative<float>(scalar.value)) {
    if (integer != nullptr) return static_cast<float>(*integer);
    if (real != nullptr && std::isfinite(*real) && std::isinf(static_cast<float>(*real)))
      fail(kCode, "{} is {}, which does not fit a float", argument.label, *real);
    if (real != nullptr) return static_cast<float>(*real);
  } else if (std::holds_alternative<bool>(scalar.value)) {
    if (flag != nullptr) return *flag;
  } else if (integer != nullptr) {
    return *integer;
  }
  fail(kCode, "{} is {}, but must be a scalar {}", argument.label, kGivenKinds.at(given.index()),
       kind);
}

Block::RawTensor Block::tensor_at(std::size_t index) {
  const DeclaredArgument& argument = declared_.arguments[index];
  const DeclaredTensor& tensor = *argument.tensor();
  const Format& format = instance_.formats[index];
  const Operand& operand = operand_at(index);
  const TensorView& view = operand.values();
  if (!view) return {};

  const ViewCheck values(argument.label, view, format.element(), device_);
  need_shape(index, view);
  need_layout(argument.label, view, tensor);
  need_alignment(argument.label, view, values, tensor.alignment);
  if (tensor.is_written) values.need_writable();
  need_apart({&argument.label, values.extent(), tensor.is_written});
  RawTensor raw{.data = view.data(), .shape = {1, 1, 1}, .strides = {}, .scales = {}};
  for (std::size_t dim = 0; dim < view.shape().size(); ++dim) {
    const bool counts_pairs = is_fp4(view.dtype()) && dim + 1 < view.shape().size();
    raw.shape[dim] = view.shape()[dim];
    raw.strides[dim] = view.strides()[dim] / (counts_pairs ? 2 : 1);
  }
  if (!format.scaled()) {
    if (operand.scales())
      fail(kCode, "{} is given, but {} has no scales", argument.scales_label, to_string(format));
    return raw;
  }

  const std::int64_t cols = view.shape()[1];
  const std::int64_t multiple = is_fp4(format.element()) ? format.block_cols() : 1;
  if (cols > kMaxK || cols % multiple != 0) {
    fail(kCode, "{} has {}, but {} needs a multiple of {}, up to {}", argument.label,
         counted(cols, "column"), to_string(format), multiple, kMaxK);
  }
  const ViewCheck scales(argument.scales_label, operand.scales(), format.scale_type(), device_);
  raw.scales = scales.scales_of(format, view.shape()[0], cols);
  need_alignment(argument.scales_label, operand.scales(), scales, 1);
  if (tensor.is_written) scales.need_writable();
  need_apart({&argument.scales_label, scales.extent(), tensor.is_written});
  return raw;
}

void Block::need_shape(std::size_t index, const TensorView& view) const {
  const DeclaredArgument& argument = declared_.arguments[index];
  const DeclaredTensor& tensor = *argument.tensor();
  const Extents extents = evaluate(tensor.shape, slots_);
  const Dims wanted(std::span{extents.data(), tensor.shape.size()});
  if (view.shape() == wanted) return;
  fail(kCode, "{} has shape {}, but must be {}, which is {}", argument.label,
       to_string(view.shape()), tensor.shape_text(), to_string(wanted));
}

void Block::need_apart(const Region& region) {
  for (const std::optional<Region>& other : std::span(regions_).first(region_count_)) {
    if (other && (region.is_written || other->is_written) &&
        region.extent.overlaps(other->extent)) {
      fail(kCode, "{} overlaps {}. To work in place, declare one tensor as inout", *region.label,
           other->label->substr(other->label->find(' ') + 1));
    }
  }
  regions_[region_count_++] = region;
}

}  // namespace blockjit::user
