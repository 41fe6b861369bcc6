#pragma once

#include <string_view>

namespace blockjit {

/// A file that the build embedded: one of templates/common/ or templates/cuda/, such as
/// "cuda/tma.cuh", or the bitcode of a CPU template, such as "cpu/gemm.bc".
std::string_view embedded_template(std::string_view path);

}  // namespace blockjit
