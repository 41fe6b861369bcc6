#include "tests/support/guarded.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "codegen/sizes.hpp"
#include "runtime/reference/elements.hpp"

namespace blockjit::test {
namespace {

constexpr std::byte kPoison{0xFF};

/// Some Arm hosts have pages of 16 or 64 KiB.
std::int64_t page_bytes() { return ::sysconf(_SC_PAGESIZE); }

Dims strides_of(DType type, std::int64_t rows, std::int64_t cols, Spacing spacing) {
  if (spacing == Spacing::aligned_rows) return {round_up(cols, 32) + 32, 1};
  if (type == e2m1 && spacing != Spacing::dense && spacing != Spacing::reversed)
    return {cols + 14, 1};
  if (spacing == Spacing::padded_rows) return {cols + 13, 1};
  if (spacing == Spacing::transposed) return {1, rows + 3};
  if (spacing == Spacing::spread) return {3 * cols + 1, 3};
  if (spacing == Spacing::reversed) return {-cols, 1};
  return {cols, 1};
}

}  // namespace

GuardedBytes::GuardedBytes(std::size_t size, Flush flush)
    : mapping_(round_up(static_cast<std::int64_t>(size), page_bytes()) + 2 * page_bytes()),
      pages_(mapping_.bytes().subspan(page_bytes(), mapping_.bytes().size() - 2 * page_bytes())),
      bytes_(flush == Flush::start ? pages_.first(size) : pages_.last(size)) {
  for (std::byte* guard : {mapping_.bytes().data(), pages_.data() + pages_.size()}) {
    if (::mprotect(guard, page_bytes(), PROT_NONE) != 0) throw std::runtime_error("no guard page");
  }
  std::ranges::fill(pages_, kPoison);
}

GuardedMatrix::GuardedMatrix(DType type, std::int64_t rows, std::int64_t cols, Spacing spacing,
                             Flush flush)
    : type_(type),
      rows_(rows),
      cols_(cols),
      strides_(strides_of(type, rows, cols, spacing)),
      memory_(std::make_shared<GuardedBytes>(
          bytes_of(type, (rows - 1) * std::abs(strides_[0]) + (cols - 1) * strides_[1] + 1),
          flush)),
      origin_(&memory_->bytes()[strides_[0] < 0 ? bytes_of(type, (1 - rows) * strides_[0]) : 0]) {}

TensorView GuardedMatrix::view() const { return {origin_, type_, {rows_, cols_}, strides_}; }

TensorView GuardedMatrix::vector() const { return {origin_, type_, {cols_}, {strides_[1]}}; }

std::uint32_t GuardedMatrix::bits(std::int64_t row, std::int64_t col) const {
  return reference::load_bits(type_, origin_, row * strides_[0] + col * strides_[1]);
}

double GuardedMatrix::value(std::int64_t row, std::int64_t col) const {
  return reference::decode(type_, bits(row, col));
}

void GuardedMatrix::set_bits(std::int64_t row, std::int64_t col, std::uint32_t bits) {
  reference::store_bits(type_, origin_, row * strides_[0] + col * strides_[1], bits);
}

void GuardedMatrix::set(std::int64_t row, std::int64_t col, double value) {
  set_bits(row, col, reference::encode(type_, value));
}

std::string GuardedMatrix::difference_from(const GuardedMatrix& other) const {
  const std::span<std::byte> pages = memory_->pages();
  if (std::memcmp(pages.data(), other.memory_->pages().data(), pages.size()) == 0) return {};
  for (std::int64_t row = 0; row < rows_; ++row) {
    for (std::int64_t col = 0; col < cols_; ++col) {
      if (bits(row, col) == other.bits(row, col)) continue;
      return fmt::format("({}, {}) is {:#x}, not {:#x}", row, col, bits(row, col),
                         other.bits(row, col));
    }
  }
  return "a byte outside the elements differs";
}

bool GuardedMatrix::is_untouched() const {
  return std::ranges::all_of(memory_->pages(), [](std::byte byte) { return byte == kPoison; });
}

void GuardedMatrix::erase() {
  fill([](std::int64_t /*row*/, std::int64_t /*col*/) { return ~0U; });
}

}  // namespace blockjit::test
