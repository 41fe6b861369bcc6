#include "runtime/ops/template/tensors.hpp"

#include <cstring>
#include <random>

#include "runtime/base/view_check.hpp"
#include "runtime/measure/agreement.hpp"
#include "runtime/reference/tensors.hpp"

namespace blockjit::measure {
namespace {

/// `bench` and `tune` hold several copies.
constexpr double kMostBytes = 0x1p33;

constexpr std::int64_t kGapBytes = user::kLargestAlignment;
constexpr std::byte kFiller{0xFF};

bool is_untouched(std::span<const std::byte> memory) {
  return std::ranges::all_of(memory, [](std::byte one) { return one == kFiller; });
}

void fill_indices(std::span<std::byte> memory, DType type, std::int64_t bound, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  for (std::size_t at = 0; at + byte_size(type) <= memory.size(); at += byte_size(type)) {
    const std::uint64_t index = random() % bound;
    std::memcpy(&memory[at], &index, byte_size(type));
  }
}

/// An element times its block's scale.
double value_at(const Operand& matrix, const Format& format, std::int64_t row, std::int64_t col) {
  const double element =
      reference::value_at(matrix.values(), reference::offset_of(matrix.values(), row, col));
  if (!format.scaled()) return element;
  const reference::Grid grid{format, matrix.scales(), matrix.values().shape()[1]};
  return element * reference::value_at(matrix.scales(), grid.offset(row / format.block_rows(),
                                                                    col / format.block_cols()));
}

}  // namespace

TemplateTensors::TemplateTensors(const user::Instance& instance, std::int64_t m)
    : tolerance_(instance.declared().tolerance) {
  user::Slots slots = instance.slots;
  slots[user::kFirstSizeSlot] = m;
  const std::vector<user::DeclaredArgument>& arguments = instance.declared().arguments;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const user::DeclaredArgument& argument = arguments[i];
    const auto reject = [&](std::string_view problem) {
      fail(ErrorCode::invalid_spec, "{}:{}: {} {}", argument.place.file, argument.place.line,
           argument.name, problem);
    };
    const user::DeclaredTensor* const tensor = argument.tensor();
    if (tensor == nullptr) {
      if (!std::get<user::DeclaredScalar>(argument.form).has_default)
        reject("needs a default, for check, bench and tune to pass");
      continue;
    }
    const Format& format = instance.formats[i];
    const std::int64_t bound = tensor->below ? tensor->below->evaluate(slots) : 0;
    if (is_index(format.element()) && tensor->is_read && bound < 1)
      reject("needs 'below N', with N at least 1, for check, bench and tune to make up its values");

    const user::Extents extents = user::evaluate(tensor->shape, slots);
    const Dims shape(std::span{extents.data(), tensor->shape.size()});
    const auto [x, y, z] = extents;
    if (std::ranges::min(extents) < 0 ||
        bytes_ + 1.0 * x * y * z * byte_size(format.element()) > kMostBytes)
      reject(fmt::format(
          "would have the shape {} at M={}, which is negative or takes the call past 8 GiB",
          to_string(shape), m));
    const std::int64_t cols = shape.size() == 0 ? 1 : shape[shape.size() - 1];
    const RandomMatrix matrix{format, cols == 0 ? 0 : x * y * z / cols, cols};
    tensors_.push_back({&argument, shape, matrix, bytes_, bound});
    bytes_ += round_up(matrix.bytes(), user::kLargestAlignment) + kGapBytes;
  }
}

double TemplateTensors::traffic() const {
  double all = 0;
  for (const Tensor& tensor : tensors_) {
    const user::DeclaredTensor& declared = *tensor.declared->tensor();
    all += static_cast<double>(tensor.matrix.bytes()) *
           (declared.is_read && declared.is_written ? 2 : 1);
  }
  return all;
}

void TemplateTensors::fill(std::span<std::byte> memory) const {
  std::ranges::fill(memory, kFiller);
  for (const Tensor& tensor : tensors_) {
    if (!tensor.declared->tensor()->is_read) continue;
    const std::uint64_t seed = 1 + (&tensor - tensors_.data());
    if (const DType type = tensor.matrix.format.element(); is_index(type)) {
      fill_indices(tensor.in(memory), type, tensor.index_bound, seed);
    } else {
      tensor.matrix.fill(tensor.in(memory), 1, seed);
    }
  }
}

std::vector<Argument> TemplateTensors::arguments(std::span<std::byte> memory, Device device) const {
  std::vector<Argument> all;
  all.reserve(tensors_.size());
  for (const Tensor& tensor : tensors_) {
    const TensorView values(tensor.in(memory).data(), tensor.matrix.format.element(), tensor.shape);
    all.emplace_back(
        tensor.declared->name,
        Operand(values.on(device), tensor.matrix.view(tensor.in(memory), device).scales()));
  }
  return all;
}

std::vector<std::span<std::byte>> TemplateTensors::moving_indices(
    std::span<std::byte> memory) const {
  std::vector<std::span<std::byte>> all;
  for (const Tensor& tensor : tensors_) {
    const user::DeclaredTensor& declared = *tensor.declared->tensor();
    if (declared.is_read && declared.is_written && is_index(tensor.matrix.format.element()))
      all.push_back(tensor.in(memory));
  }
  return all;
}

std::optional<std::string> TemplateTensors::untouched_output(std::span<std::byte> memory) const {
  for (const Tensor& tensor : tensors_) {
    const std::span<std::byte> own = tensor.in(memory);
    const user::DeclaredTensor& declared = *tensor.declared->tensor();
    if (!declared.is_read && !declared.is_optional && !own.empty() && is_untouched(own))
      return tensor.declared->name;
  }
  return std::nullopt;
}

std::optional<std::string> TemplateTensors::partly_written_output(
    std::span<std::byte> memory) const {
  for (const Tensor& tensor : tensors_) {
    const RandomMatrix& matrix = tensor.matrix;
    if (tensor.declared->tensor()->is_read || is_index(matrix.format.element()) || matrix.rows == 0)
      continue;
    // The filler is a NaN, as a scale and as any element but an FP4 or int8 code.
    const Operand view = matrix.view(tensor.in(memory));
    std::int64_t nans = 0;
    for (std::int64_t col = 0; col < matrix.cols; ++col)
      nans += std::isnan(value_at(view, matrix.format, 0, col)) ? 1 : 0;
    if (nans > 0 && !is_untouched(tensor.in(memory))) return tensor.declared->name;
  }
  return std::nullopt;
}

std::optional<std::string> TemplateTensors::difference(std::span<std::byte> wanted,
                                                       std::span<std::byte> found) const {
  for (const Tensor& tensor : tensors_) {
    const std::string& name = tensor.declared->name;
    if (!is_untouched(found.subspan(tensor.offset + tensor.matrix.bytes(), kGapBytes)))
      return fmt::format("it wrote past the end of {}", name);
    if (std::ranges::equal(tensor.in(wanted), tensor.in(found))) continue;
    const auto& [format, rows, cols, scales_only] = tensor.matrix;
    if (!tensor.declared->tensor()->is_written) return fmt::format("it changed the input {}", name);
    if (is_index(format.element())) return fmt::format("{} has other integers", name);

    const Operand first = tensor.matrix.view(tensor.in(wanted));
    const Operand second = tensor.matrix.view(tensor.in(found));
    const auto pair_at = [&, &format = format](std::int64_t row, std::int64_t col) {
      const double one = value_at(first, format, row, col);
      const double other = value_at(second, format, row, col);
      if (std::isfinite(one)) return std::pair(one, other);
      const bool is_same = one == other || (std::isnan(one) && std::isnan(other));
      return std::pair(0.0, is_same ? 0.0 : HUGE_VAL);
    };
    if (const auto distant = first_distant_row(rows, cols, tolerance_, pair_at)) {
      if (!std::isfinite(distant->error))
        return fmt::format("row {} of {} is not all written, or differs in a NaN or an infinity",
                           distant->row, name);
      return fmt::format(
          "row {} of {} differs by {:.2e}, and '#pragma blockjit tolerance' allows {:g}",
          distant->row, name, distant->error, tolerance_);
    }
  }
  return std::nullopt;
}

}  // namespace blockjit::measure
