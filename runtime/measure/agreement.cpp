#include "runtime/measure/agreement.hpp"

#include <cstring>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "runtime/reference/elements.hpp"

namespace blockjit::measure {
namespace {

/// Reads f32, f16 or bf16. An output has millions of elements, so the 16-bit ones are looked up.
class Decoder {
 public:
  explicit Decoder(DType type) : table_(type == f32 ? 0 : 1 << 16) {
    for (std::uint32_t bits = 0; bits < table_.size(); ++bits)
      table_[bits] = static_cast<float>(reference::decode(type, bits));
  }

  [[nodiscard]] double at(std::span<const std::byte> all, std::int64_t index) const {
    return table_.empty() ? item<float>(all, index) : table_[item<std::uint16_t>(all, index)];
  }

 private:
  template <typename Item>
  static Item item(std::span<const std::byte> all, std::int64_t index) {
    Item value{};
    std::memcpy(&value, &all[index * sizeof value], sizeof value);
    return value;
  }

  std::vector<float> table_;
};

}  // namespace

void Agreement::check(const GemmSpec& spec, const std::string& variant,
                      std::span<const std::byte> out, double tolerance) {
  if (first_.empty()) {
    first_variant_ = variant;
    first_.assign(out.begin(), out.end());
    return;
  }
  const Decoder decoder(spec.out);
  const std::int64_t rows = std::ssize(out) / bytes_of(spec.out, spec.n);
  const auto pair_at = [&](std::int64_t row, std::int64_t col) {
    return std::pair(decoder.at(first_, row * spec.n + col), decoder.at(out, row * spec.n + col));
  };
  const std::optional<RowError> distant = first_distant_row(rows, spec.n, 2 * tolerance, pair_at);
  if (!distant) return;
  fail(ErrorCode::wrong_result,
       "variant {} of '{}' is wrong at M={}: its row {} differs from {}'s by {:.2e}, over {:.2e}",
       variant, to_string(spec), rows, distant->row, first_variant_, distant->error, 2 * tolerance);
}

}  // namespace blockjit::measure
