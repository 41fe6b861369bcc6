#include "runtime/cpu/packing.hpp"

#include <array>
#include <cstring>

#include "codegen/fail.hpp"
#include "codegen/packed_layout.hpp"
#include "codegen/plan.hpp"
#include "codegen/text.hpp"
#include "runtime/base/view_check.hpp"
#include "runtime/cpu/openmp_executor.hpp"

namespace blockjit {
namespace {

constexpr ErrorCode kCode = ErrorCode::invalid_argument;
constexpr std::size_t kAlignment = 64;

struct Header {
  std::array<char, 16> magic{"blockjit packed"};
  std::array<char, 12> generator{};  ///< Another release may have another layout.
  std::array<char, 16> target{};
  DType element = e4m3;
  std::int64_t n = 0;
  std::int64_t k = 0;

  Header() = default;
  Header(Target packed_for, DType codes, const Dims& shape)
      : element(codes), n(shape[0]), k(shape[1]) {
    generator_hash().copy(generator.data(), generator.size());
    packed_for.name().copy(target.data(), target.size() - 1);
  }
};
static_assert(sizeof(Header) == kAlignment);

ViewCheck checked(const TensorView& codes, std::string_view name = "pack: codes") {
  if (codes && !is_code(codes.dtype())) {
    std::vector<std::string_view> names;
    for (const DTypeTraits& row : kDTypes) {
      if (is_code(row.type)) names.push_back(row.name);
    }
    fail(kCode, "{} has dtype {}, but must be {}", name, to_string(codes.dtype()),
         list_of_choices(names));
  }
  const ViewCheck check(name, codes, codes ? codes.dtype() : e4m3, Device::cpu());
  const Dims& shape = codes.shape();
  if (shape.size() != 2 || shape[0] < 1 || shape[0] > kMaxRows || shape[1] < 1 ||
      shape[1] > kMaxK) {
    fail(kCode, "{} has shape {}, but must be [n, k], from [1, 1] to [{}, {}]", name,
         to_string(shape), kMaxRows, kMaxK);
  }
  return check;
}

PackedLayout layout_of(const TensorView& codes, Target target) {
  return PackedLayout::of(codes.dtype(), codes.shape()[0], codes.shape()[1], target);
}

/// The first strip, if `packed` was made for this target from such codes.
const std::byte* strips_of(std::string_view name, std::span<const std::byte> packed, Target target,
                           DType element, const Dims& shape) {
  if (packed.empty()) fail(kCode, "{} is an empty PackedWeights; get one from pack", name);
  const PackedLayout layout = PackedLayout::of(element, shape[0], shape[1], target);
  const Header wanted(target, element, shape);
  Header found;
  if (packed.size() >= sizeof found) std::memcpy(&found, packed.data(), sizeof found);
  if (packed.size() < sizeof found || found.magic != wanted.magic) {
    fail(kCode, "{} holds no packed weights; it is not from pack, or its memory was overwritten",
         name);
  }
  if (found.generator != wanted.generator) {
    fail(kCode, "{} was packed by another release; pack its codes again", name);
  }
  if (reinterpret_cast<std::uintptr_t>(packed.data()) % kAlignment != 0) {
    fail(kCode, "{} is packed, but does not start on a multiple of {} bytes", name, kAlignment);
  }
  if (found.element != wanted.element) {
    fail(kCode, "{} is packed {}, but must be {}", name, to_string(found.element),
         to_string(wanted.element));
  }
  if (found.target != wanted.target || found.n != wanted.n || found.k != wanted.k ||
      packed.size() < sizeof found + layout.bytes()) {
    found.target.back() = '\0';
    fail(kCode, "{} was packed from [{}, {}] for {}, but this call needs [{}, {}] for {}", name,
         found.n, found.k, found.target.data(), wanted.n, wanted.k, target.name());
  }
  return &packed[sizeof found];
}

}  // namespace

std::size_t packed_size(const TensorView& codes, Target target) {
  checked(codes);
  return sizeof(Header) + static_cast<std::size_t>(layout_of(codes, target).bytes());
}

std::span<std::byte> pack_into(std::span<std::byte> memory, const TensorView& codes, Target target,
                               Executor& executor) {
  const std::size_t size = packed_size(codes, target);
  if (memory.size() < size) {
    fail(kCode, "pack: memory has {} bytes, but codes of shape {} need {}", memory.size(),
         to_string(codes.shape()), size);
  }
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  if (address == 0 || address % kAlignment != 0) {
    fail(kCode, "pack: memory is at {:#x}, but must be at a multiple of {} other than 0", address,
         kAlignment);
  }
  const ViewCheck source = checked(codes);
  if (source.extent().overlaps(Extent::of(memory.data(), size)))
    fail(kCode, "pack: memory overlaps codes");

  const PackedLayout layout = layout_of(codes, target);
  const Header header(target, codes.dtype(), codes.shape());
  std::memcpy(memory.data(), &header, sizeof header);
  const RawMatrix matrix = source.raw();
  for_each_index(executor, layout.strips(), [&](std::int64_t strip) {
    layout.pack_strip(matrix, strip, &memory[sizeof header]);
  });
  return memory.first(size);
}

void unpack_into(const TensorView& codes, std::span<const std::byte> packed, Target target,
                 Executor& executor) {
  const ViewCheck out = checked(codes, "unpack: codes");
  out.need_writable();
  const std::byte* const strips =
      strips_of("unpack: weights", packed, target, codes.dtype(), codes.shape());
  if (out.extent().overlaps(Extent::of(packed.data(), packed.size())))
    fail(kCode, "unpack: weights overlaps codes");
  const PackedLayout layout = layout_of(codes, target);
  const RawMatrix matrix = out.raw();
  for_each_index(executor, layout.strips(),
                 [&](std::int64_t strip) { layout.unpack_strip(strips, strip, matrix); });
}

const std::byte* packed_strips(std::span<const std::byte> packed, Target target,
                               const GemmSpec& spec) {
  return strips_of("gemm: b", packed, target, spec.b.element(), {spec.n, spec.k});
}

}  // namespace blockjit
