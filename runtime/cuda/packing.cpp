#include "runtime/cuda/packing.hpp"

#include "codegen/fail.hpp"
#include "codegen/text.hpp"
#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/cuda/host_copy.hpp"
#include "runtime/cuda/memory.hpp"

namespace blockjit::cuda {
namespace {

constexpr ErrorCode kCode = ErrorCode::invalid_argument;
constexpr std::uintptr_t kAlignment = 64;
constexpr std::string_view kCodesName = "pack: codes";

void need_aligned(std::string_view name, const std::byte* start) {
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  if (address != 0 && address % kAlignment == 0) return;
  fail(kCode, "{} is at {:#x}, but must be at a multiple of {} other than 0", name, address,
       kAlignment);
}

void need_size(std::string_view name, std::span<const std::byte> packed, const PackedStack& layout,
               DType element, const Dims& shape) {
  if (std::ssize(packed) == layout.bytes()) return;
  fail(kCode, "{} has {}, but {} codes of shape {} have {}. Pack these codes again", name,
       counted(std::ssize(packed), "packed byte"), to_string(element), to_string(shape),
       layout.bytes());
}

TensorView matrix_of(const TensorView& codes, std::int64_t index) {
  const Dims& shape = codes.shape();
  const Dims& strides = codes.strides();
  if (shape.size() == 2) return codes;
  return TensorView(element_address(codes, index * strides[0]), codes.dtype(), {shape[1], shape[2]},
                    {strides[1], strides[2]})
      .on(codes.device());
}

/// `packed` is in the host's memory, and must start as zeros.
void pack_matrix(const TensorView& codes, const PackedMatrix& layout, std::byte* packed,
                 Executor& executor) {
  const HostCopy host(codes);
  const RawMatrix matrix = ViewCheck(kCodesName, host.view(), codes.dtype(), Device::cpu()).raw();
  for_each_index(executor, layout.bands(),
                 [&](std::int64_t band) { layout.pack_band(matrix, band, packed); });
}

}  // namespace

PackedStack packed_stack_of(std::string_view name, const TensorView& codes, Target target) {
  if (codes && !can_pack_for_gpu(codes.dtype())) {
    fail(kCode, "{} has dtype {}, but a GPU packs only e4m3 and e2m1, and reads others in place",
         name, to_string(codes.dtype()));
  }
  const ViewCheck check(name, codes, codes ? codes.dtype() : e4m3, codes.device());
  const Dims& shape = codes.shape();
  const std::size_t rank = shape.size();
  const std::int64_t matrices = rank == 3 ? shape[0] : 1;
  const std::int64_t n = rank >= 2 ? shape[rank - 2] : 0;
  const std::int64_t k = rank >= 2 ? shape[rank - 1] : 0;
  if (matrices < 1 || matrices > kMaxGroups || n < 1 || n > kMaxRows / matrices || k < 1 ||
      k > kMaxK) {
    fail(kCode,
         "{} has shape {}, but must be [n, k], from [1, 1] to [{}, {}], or a stack of up to {} "
         "with no more rows in all",
         name, to_string(shape), kMaxRows, kMaxK, kMaxGroups);
  }
  return {.matrix = {codes.dtype(), n, k, target}, .matrices = matrices};
}

std::vector<std::byte> pack_on_host(const TensorView& codes, Target target, Executor& executor) {
  const PackedStack layout = packed_stack_of(kCodesName, codes, target);
  std::vector<std::byte> packed(layout.bytes());
  for (std::int64_t i = 0; i < layout.matrices; ++i)
    pack_matrix(matrix_of(codes, i), layout.matrix, &packed[i * layout.matrix.bytes()], executor);
  return packed;
}

std::span<std::byte> pack_into(std::span<std::byte> memory, Device device, const TensorView& codes,
                               Target target, Executor& executor) {
  const PackedStack layout = packed_stack_of(kCodesName, codes, target);
  if (std::ssize(memory) < layout.bytes()) {
    fail(kCode, "pack: memory has {}, but these codes need {}", counted(std::ssize(memory), "byte"),
         layout.bytes());
  }
  need_aligned("pack: memory", memory.data());
  // One matrix is read whole before any byte is written, so only a stack can overwrite itself.
  const ViewCheck source(kCodesName, codes, codes.dtype(), codes.device());
  if (layout.matrices > 1 && codes.device() == device &&
      source.extent().overlaps(Extent::of(memory.data(), layout.bytes()))) {
    fail(kCode, "pack: memory overlaps codes");
  }

  std::vector<std::byte> host;
  for (std::int64_t i = 0; i < layout.matrices; ++i) {
    host.assign(layout.matrix.bytes(), std::byte{0});
    pack_matrix(matrix_of(codes, i), layout.matrix, host.data(), executor);
    upload_to(device, &memory[i * host.size()], host);
  }
  return memory.first(layout.bytes());
}

void unpack_into(const TensorView& codes, const PackedWeights& packed, Target target,
                 Executor& executor) {
  constexpr std::string_view kName = "unpack: codes";
  const PackedStack stack = packed_stack_of(kName, codes, target);
  const PackedMatrix& layout = stack.matrix;
  const ViewCheck out(kName, codes, codes.dtype(), Device::cpu());
  out.need_writable();
  need_size("unpack: weights", packed.bytes(), stack, codes.dtype(), codes.shape());
  const ViewCheck::Stack matrices{.first = out.raw(),
                                  .stride = stack.matrices > 1 ? out.byte_stride(0) : 0};
  std::vector<std::byte> host(layout.bytes());
  for (std::int64_t i = 0; i < stack.matrices; ++i) {
    download(packed.device(), &packed.bytes()[i * host.size()], host);
    if (item_at<std::uint64_t>({.data = host.data()}) != layout.tag()) {
      fail(kCode,
           "unpack: weights was not packed from {} codes of shape {}, for {} by this release",
           to_string(codes.dtype()), to_string(codes.shape()), target.name());
    }
    for_each_index(executor, layout.bands(), [&](std::int64_t band) {
      layout.unpack_band(host.data(), band, matrices.at(i));
    });
  }
}

PackedMatrix checked_packed(std::string_view name, std::span<const std::byte> packed, Target target,
                            const GemmSpec& spec) {
  if (!takes_packed_on_gpu(spec)) {
    fail(kCode,
         "{} is packed, but on a GPU that serves only a=bf16 with e4m3 or e2m1 weights. For a={} "
         "b={}, give the codes in place",
         name, to_string(spec.a), to_string(spec.b));
  }
  const PackedMatrix layout(spec.b.element(), spec.n, spec.k, target);
  need_size(name, packed, {.matrix = layout, .matrices = spec.groups.value_or(1)}, spec.b.element(),
            spec.groups ? Dims{*spec.groups, spec.n, spec.k} : Dims{spec.n, spec.k});
  need_aligned(name, packed.data());
  return layout;
}

}  // namespace blockjit::cuda
