#pragma once

#include <string>

#include <blockjit/format.hpp>
#include <blockjit/spec.hpp>

namespace blockjit {

/// Why no matrix can have this format, or an empty string if one can.
std::string format_fault(const Format& format);

constexpr bool can_pack_for_gpu(DType codes) { return codes == e4m3 || codes == e2m1; }

/// On a GPU, packing speeds up decoding to bf16. Other GEMMs read their weights in place.
inline bool takes_packed_on_gpu(const GemmSpec& spec) {
  return spec.a == Format(bf16) && can_pack_for_gpu(spec.b.element());
}

}  // namespace blockjit
