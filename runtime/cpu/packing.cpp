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

/// [n,k] is a stack of one.
struct StackShape {
  std::int64_t matrices;
  std::int64_t n;
  std::int64_t k;

  static StackShape of(const Dims& shape) {
    const std::size_t rank = shape.size();
    return {rank == 3 ? shape[0] : 1, shape[rank - 2], shape[rank - 1]};
  }
  [[nodiscard]] std::string text() const {
    return to_string(matrices == 1 ? Dims{n, k} : Dims{matrices, n, k});
  }
};

struct Header {
  std::array<char, 16> magic{"blockjit packed"};
  std::array<char, 12> generator{};  ///< Another release may have another layout.
  std::array<char, 16> target{};
  DType element = e4m3;
  std::int64_t matrices = 0;
  std::int32_t n = 0;
  std::int32_t k = 0;

  Header() = default;
  Header(Target packed_for, DType codes, const StackShape& shape)
      : element(codes),
        matrices(shape.matrices),
        n(static_cast<std::int32_t>(shape.n)),
        k(static_cast<std::int32_t>(shape.k)) {
    generator_hash().copy(generator.data(), generator.size());
    packed_for.name().copy(target.data(), target.size() - 1);
  }
};
static_assert(sizeof(Header) == kAlignment);

ViewCheck checked(const TensorView& codes, std::string_view name = "pack: codes") {
  const auto can_pack = [](DType type) { return is_code(type) || is_float(type); };
  if (codes && !can_pack(codes.dtype())) {
    std::vector<std::string_view> names;
    for (const DTypeTraits& row : kDTypes) {
      if (can_pack(row.type)) names.push_back(row.name);
    }
    fail(kCode, "{} has dtype {}, but must be {}", name, to_string(codes.dtype()),
         list_of_choices(names));
  }
  const ViewCheck check(name, codes, codes ? codes.dtype() : e4m3, Device::cpu());
  const Dims& shape = codes.shape();
  const auto fits = [](const StackShape& stack) {
    return stack.matrices >= 1 && stack.matrices <= kMaxGroups && stack.n >= 1 &&
           stack.n <= kMaxRows && stack.k >= 1 && stack.k <= kMaxK &&
           stack.matrices * stack.n <= kMaxRows;
  };
  if (shape.size() < 2 || !fits(StackShape::of(shape))) {
    fail(kCode,
         "{} has shape {}, but must be [n, k], from [1, 1] to [{}, {}], or a stack of up to {} "
         "with no more rows in all",
         name, to_string(shape), kMaxRows, kMaxK, kMaxGroups);
  }
  return check;
}

PackedLayout layout_of(const TensorView& codes, Target target) {
  const StackShape shape = StackShape::of(codes.shape());
  return PackedLayout::of(codes.dtype(), shape.n, shape.k, target);
}

/// Calls `body(layout, matrix, strip, offset)` for each strip. `offset` is that of the matrix's
/// first strip in the stack.
template <typename Body>
void each_strip(const TensorView& codes, const ViewCheck& check, Target target, Executor& executor,
                const Body& body) {
  const PackedLayout layout = layout_of(codes, target);
  const RawMatrix first = check.raw();
  const std::int64_t stride = codes.shape().size() == 3 ? check.byte_stride(0) : 0;
  const std::int64_t strips = StackShape::of(codes.shape()).matrices * layout.strips();
  for_each_index(executor, strips, [&](std::int64_t strip) {
    const std::int64_t index = strip / layout.strips();
    body(layout, first.moved(index * stride), strip % layout.strips(), index * layout.bytes());
  });
}

/// The first strip, if `packed` was made for this target from such codes.
const std::byte* strips_of(std::string_view name, std::span<const std::byte> packed, Target target,
                           DType element, const StackShape& shape) {
  if (packed.empty()) fail(kCode, "{} is an empty PackedWeights; get one from pack", name);
  const PackedLayout layout = PackedLayout::of(element, shape.n, shape.k, target);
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
      found.matrices != wanted.matrices ||
      packed.size() < sizeof found + shape.matrices * layout.bytes()) {
    found.target.back() = '\0';
    fail(kCode, "{} was packed from {} for {}, but this call needs {} for {}", name,
         StackShape{found.matrices, found.n, found.k}.text(), found.target.data(), shape.text(),
         target.name());
  }
  return &packed[sizeof found];
}

}  // namespace

std::size_t packed_size(const TensorView& codes, Target target) {
  checked(codes);
  return sizeof(Header) + static_cast<std::size_t>(StackShape::of(codes.shape()).matrices *
                                                   layout_of(codes, target).bytes());
}

std::span<std::byte> pack_into(std::span<std::byte> memory, const TensorView& codes, Target target,
                               Executor& executor) {
  const std::size_t size = packed_size(codes, target);
  if (memory.size() < size) {
    fail(kCode, "pack: memory has {}, but codes of shape {} need {}",
         counted(std::ssize(memory), "byte"), to_string(codes.shape()), size);
  }
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  if (address == 0 || address % kAlignment != 0) {
    fail(kCode, "pack: memory is at {:#x}, but must be at a multiple of {} other than 0", address,
         kAlignment);
  }
  const ViewCheck source = checked(codes);
  if (source.extent().overlaps(Extent::of(memory.data(), size)))
    fail(kCode, "pack: memory overlaps codes");

  const Header header(target, codes.dtype(), StackShape::of(codes.shape()));
  std::memcpy(memory.data(), &header, sizeof header);
  each_strip(codes, source, target, executor,
             [&](const PackedLayout& layout, const RawMatrix& matrix, std::int64_t strip,
                 std::int64_t offset) {
               layout.pack_strip(matrix, strip, &memory[sizeof header + offset]);
             });
  return memory.first(size);
}

void unpack_into(const TensorView& codes, std::span<const std::byte> packed, Target target,
                 Executor& executor) {
  const ViewCheck out = checked(codes, "unpack: codes");
  out.need_writable();
  const std::byte* const strips =
      strips_of("unpack: weights", packed, target, codes.dtype(), StackShape::of(codes.shape()));
  if (out.extent().overlaps(Extent::of(packed.data(), packed.size())))
    fail(kCode, "unpack: weights overlaps codes");
  each_strip(codes, out, target, executor,
             [&](const PackedLayout& layout, const RawMatrix& matrix, std::int64_t strip,
                 std::int64_t offset) { layout.unpack_strip(strips + offset, strip, matrix); });
}

ViewCheck::Stack packed_stack(std::string_view name, std::span<const std::byte> packed,
                              Target target, const GemmSpec& spec) {
  const StackShape shape{spec.groups.value_or(1), spec.n, spec.k};
  return {.first = {.data = strips_of(name, packed, target, spec.b.element(), shape)},
          .stride = spec.groups ? PackedLayout::of(spec, target).bytes() : 0};
}

}  // namespace blockjit
