#include "runtime/cuda/packing.hpp"

#include "codegen/fail.hpp"
#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/cuda/host_copy.hpp"
#include "runtime/cuda/memory.hpp"

namespace blockjit::cuda {
namespace {

constexpr ErrorCode kCode = ErrorCode::invalid_argument;
constexpr std::uintptr_t kAlignment = 64;

void need_aligned(std::string_view name, const std::byte* start) {
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  if (address != 0 && address % kAlignment == 0) return;
  fail(kCode, "{} is at {:#x}, but must be at a multiple of {} other than 0", name, address,
       kAlignment);
}

void need_size(std::string_view name, std::span<const std::byte> packed, const PackedMatrix& layout,
               DType element, const Dims& shape) {
  if (std::ssize(packed) == layout.bytes()) return;
  fail(kCode, "{} has {} packed bytes, but {} codes of shape {} have {}. Pack these codes again",
       name, packed.size(), to_string(element), to_string(shape), layout.bytes());
}

}  // namespace

PackedMatrix packed_matrix_of(std::string_view name, const TensorView& codes, Target target) {
  if (codes && !can_pack_for_gpu(codes.dtype())) {
    fail(kCode, "{} has dtype {}, but a GPU packs only e4m3 and e2m1, and reads others in place",
         name, to_string(codes.dtype()));
  }
  const ViewCheck check(name, codes, codes ? codes.dtype() : e4m3, codes.device());
  const Dims& shape = codes.shape();
  if (shape.size() != 2 || shape[0] < 1 || shape[0] > kMaxRows || shape[1] < 1 ||
      shape[1] > kMaxK) {
    fail(kCode, "{} has shape {}, but for a GPU must be [n, k], from [1, 1] to [{}, {}]", name,
         to_string(shape), kMaxRows, kMaxK);
  }
  return {codes.dtype(), shape[0], shape[1], target};
}

std::vector<std::byte> pack_on_host(const TensorView& codes, Target target, Executor& executor) {
  constexpr std::string_view kName = "pack: codes";
  const PackedMatrix layout = packed_matrix_of(kName, codes, target);
  const HostCopy host(codes);
  const RawMatrix matrix = ViewCheck(kName, host.view(), codes.dtype(), Device::cpu()).raw();
  std::vector<std::byte> packed(layout.bytes());
  for_each_index(executor, layout.bands(),
                 [&](std::int64_t band) { layout.pack_band(matrix, band, packed.data()); });
  return packed;
}

std::span<std::byte> copy_packed(std::span<const std::byte> packed, Device device,
                                 std::span<std::byte> memory) {
  if (memory.size() < packed.size())
    fail(kCode, "pack: memory has {} bytes, but these codes need {}", memory.size(), packed.size());
  need_aligned("pack: memory", memory.data());
  upload_to(device, memory.data(), packed);
  return memory.first(packed.size());
}

void unpack_into(const TensorView& codes, const PackedWeights& packed, Target target,
                 Executor& executor) {
  constexpr std::string_view kName = "unpack: codes";
  const PackedMatrix layout = packed_matrix_of(kName, codes, target);
  const ViewCheck out(kName, codes, codes.dtype(), Device::cpu());
  out.need_writable();
  need_size("unpack: weights", packed.bytes(), layout, codes.dtype(), codes.shape());
  std::vector<std::byte> host(packed.bytes().size());
  download(packed.device(), packed.bytes().data(), host);
  if (item_at<std::uint64_t>({.data = host.data()}) != layout.tag()) {
    fail(kCode, "unpack: weights was not packed from {} codes of shape {}, for {} by this release",
         to_string(codes.dtype()), to_string(codes.shape()), target.name());
  }
  const RawMatrix matrix = out.raw();
  for_each_index(executor, layout.bands(),
                 [&](std::int64_t band) { layout.unpack_band(host.data(), band, matrix); });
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
  need_size(name, packed, layout, spec.b.element(), {spec.n, spec.k});
  need_aligned(name, packed.data());
  return layout;
}

}  // namespace blockjit::cuda
