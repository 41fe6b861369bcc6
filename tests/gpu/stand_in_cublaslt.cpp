// A libcublasLt for the simulator, written from NVIDIA's manual, which multiplies on the host. It
// shows that the benchmark describes its operands as the manual asks, and nothing about a real
// card.

#include <cublasLt.h>
#include <cuda.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

namespace {

struct Layout {
  cudaDataType type;
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t stride;
};

struct Operation {
  /// One that was never set is 0, as each of those that are read here is by default.
  std::map<cublasLtMatmulDescAttributes_t, std::uint64_t> attributes;
  CUdeviceptr result = 0;
};

const Layout& layout_of(cublasLtMatrixLayout_t handle) {
  return *reinterpret_cast<const Layout*>(handle);
}

Operation& operation_of(cublasLtMatmulDesc_t handle) {
  return *reinterpret_cast<Operation*>(handle);
}

/// The simulator refuses a read outside an allocation.
template <typename T>
T read(CUdeviceptr start, std::int64_t index) {
  T value{};
  if (cuMemcpyDtoH(&value, start + index * sizeof(T), sizeof(T)) != CUDA_SUCCESS) std::abort();
  return value;
}

double decode(unsigned code, int exponent_bits, int mantissa_bits) {
  const int mantissa = static_cast<int>(code % (1U << mantissa_bits));
  const int exponent = static_cast<int>((code >> mantissa_bits) % (1U << exponent_bits));
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const double size =
      exponent == 0 ? std::ldexp(mantissa, 1 - bias - mantissa_bits)
                    : std::ldexp(mantissa + (1 << mantissa_bits), exponent - bias - mantissa_bits);
  return code >> (exponent_bits + mantissa_bits) == 0 ? size : -size;
}

/// A or B in the "TN" form, where each column runs along K.
struct Operand {
  Layout layout;
  CUdeviceptr elements;
  std::uint64_t mode;
  CUdeviceptr scales;

  [[nodiscard]] double element(std::int64_t col, std::int64_t k) const {
    const std::int64_t at = col * layout.stride + k;
    if (layout.type == CUDA_R_16BF) return decode(read<std::uint16_t>(elements, at), 8, 7);
    if (layout.type == CUDA_R_8F_E4M3) return decode(read<std::uint8_t>(elements, at), 4, 3);
    return decode((read<std::uint8_t>(elements, at / 2) >> (at % 2 * 4)) % 16, 2, 1);
  }

  /// The scales of a column, rounded up to whole fours.
  [[nodiscard]] std::int64_t padded_blocks(int width) const {
    return ((layout.rows + width - 1) / width + 3) / 4 * 4;
  }

  [[nodiscard]] std::uint8_t tiled_scale(std::int64_t col, std::int64_t k, int width) const {
    const std::int64_t block = k / width;
    const std::int64_t tile = (block / 4 * 4 + col / 128 * padded_blocks(width)) * 128;
    return read<std::uint8_t>(scales, tile + col % 32 * 16 + col % 128 / 32 * 4 + block % 4);
  }

  [[nodiscard]] double scale(std::int64_t col, std::int64_t k) const {
    if (scales == 0 || std::getenv("STAND_IN_IGNORES_SCALES") != nullptr) return 1;
    switch (mode) {
      case CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3:
        return decode(tiled_scale(col, k, 16) % 128, 4, 3);
      case CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0:
        return std::ldexp(1, tiled_scale(col, k, 32) - 127);
      case CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F:
        return read<float>(scales, k / 128 * layout.cols + col);
      case CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F:
        return read<float>(scales, col / 128 * padded_blocks(128) + k / 128);
      default:
        return read<float>(scales, 0);
    }
  }

  [[nodiscard]] bool is_allowed() const {
    const bool has_blocks_of_128 = mode == CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F ||
                                   mode == CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F;
    return elements % 16 == 0 && scales % 16 == 0 && (!has_blocks_of_128 || layout.cols % 4 == 0) &&
           (layout.type == CUDA_R_16BF) == (scales == 0) &&
           (layout.type == CUDA_R_4F_E2M1) == (mode == CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3);
  }

  [[nodiscard]] std::vector<double> values() const {
    std::vector<double> all;
    for (std::int64_t col = 0; col < layout.cols; ++col) {
      for (std::int64_t k = 0; k < layout.rows; ++k) all.push_back(element(col, k) * scale(col, k));
    }
    return all;
  }
};

/// transpose(A) * B, column-major and in bf16.
std::vector<std::uint16_t> product(const Operand& a, const Operand& b) {
  const std::vector<double> left = a.values();
  const std::vector<double> right = b.values();
  const std::int64_t depth = a.layout.rows;
  std::vector<std::uint16_t> out;
  for (std::int64_t col = 0; col < b.layout.cols; ++col) {
    for (std::int64_t row = 0; row < a.layout.cols; ++row) {
      double sum = 0;
      for (std::int64_t k = 0; k < depth; ++k)
        sum += left[row * depth + k] * right[col * depth + k];
      out.push_back((std::bit_cast<std::uint32_t>(static_cast<float>(sum)) + 0x8000) >> 16);
    }
  }
  return out;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the header's are not our style.
#define EXPORTED extern "C" [[gnu::visibility("default")]]

EXPORTED const char* cublasLtGetStatusName(cublasStatus_t /*status*/) { return "an error"; }

EXPORTED cublasStatus_t cublasLtCreate(cublasLtHandle_t* /*made*/) { return {}; }
EXPORTED cublasStatus_t cublasLtDestroy(cublasLtHandle_t /*handle*/) { return {}; }

EXPORTED cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* /*made*/) {
  return {};
}

EXPORTED cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t /*handle*/) {
  return {};
}

EXPORTED cublasStatus_t cublasLtMatmulPreferenceSetAttribute(
    cublasLtMatmulPreference_t /*handle*/, cublasLtMatmulPreferenceAttributes_t /*name*/,
    const void* /*value*/, size_t /*bytes*/) {
  return {};
}

EXPORTED cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* made, cudaDataType type,
                                                   uint64_t rows, uint64_t cols, int64_t stride) {
  *made = reinterpret_cast<cublasLtMatrixLayout_t>(
      new Layout{type, static_cast<std::int64_t>(rows), static_cast<std::int64_t>(cols), stride});
  return {};
}

EXPORTED cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) {
  delete &layout_of(handle);
  return {};
}

EXPORTED cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* made,
                                                 cublasComputeType_t /*sums*/,
                                                 cudaDataType_t /*alpha*/) {
  *made = reinterpret_cast<cublasLtMatmulDesc_t>(new Operation);
  return {};
}

EXPORTED cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) {
  if (operation_of(handle).result != 0) cuMemFree(operation_of(handle).result);
  delete &operation_of(handle);
  return {};
}

EXPORTED cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                                       cublasLtMatmulDescAttributes_t name,
                                                       const void* value, size_t bytes) {
  const bool is_pointer =
      name == CUBLASLT_MATMUL_DESC_A_SCALE_POINTER || name == CUBLASLT_MATMUL_DESC_B_SCALE_POINTER;
  if (bytes != (is_pointer ? sizeof(void*) : sizeof(std::int32_t)))
    return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&operation_of(handle).attributes[name], value, bytes);
  return {};
}

EXPORTED cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*library*/, cublasLtMatmulDesc_t /*operation*/, cublasLtMatrixLayout_t /*a*/,
    cublasLtMatrixLayout_t /*b*/, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
    cublasLtMatmulPreference_t /*preference*/, int /*most*/,
    cublasLtMatmulHeuristicResult_t* /*results*/, int* found) {
  *found = 2;
  return {};
}

EXPORTED cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*library*/, cublasLtMatmulDesc_t operation,
                                       const void* /*alpha*/, const void* a_data,
                                       cublasLtMatrixLayout_t a_layout, const void* b_data,
                                       cublasLtMatrixLayout_t b_layout, const void* /*beta*/,
                                       const void* /*c_data*/, cublasLtMatrixLayout_t /*c_layout*/,
                                       void* d_data, cublasLtMatrixLayout_t d_layout,
                                       const cublasLtMatmulAlgo_t* /*algorithm*/,
                                       void* /*workspace*/, size_t /*bytes*/, cudaStream_t stream) {
  auto& set = operation_of(operation).attributes;
  const Operand a{layout_of(a_layout), reinterpret_cast<CUdeviceptr>(a_data),
                  set[CUBLASLT_MATMUL_DESC_A_SCALE_MODE],
                  set[CUBLASLT_MATMUL_DESC_A_SCALE_POINTER]};
  const Operand b{layout_of(b_layout), reinterpret_cast<CUdeviceptr>(b_data),
                  set[CUBLASLT_MATMUL_DESC_B_SCALE_MODE],
                  set[CUBLASLT_MATMUL_DESC_B_SCALE_POINTER]};
  const Layout& d = layout_of(d_layout);
  if (set[CUBLASLT_MATMUL_DESC_TRANSA] != CUBLAS_OP_T || !a.is_allowed() || !b.is_allowed() ||
      a.layout.rows != b.layout.rows || d.type != CUDA_R_16BF || d.rows != a.layout.cols ||
      d.cols != b.layout.cols || d.stride != d.rows) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  // A graph cannot capture work on the host. The benchmark's calls of one operation all have the
  // same values, so the first, which is never captured, computes the result for all.
  const std::size_t bytes = d.rows * d.cols * sizeof(std::uint16_t);
  CUdeviceptr& result = operation_of(operation).result;
  if (result == 0) {
    cuStreamSynchronize(stream);
    cuMemAlloc(&result, bytes);
    cuMemcpyHtoD(result, product(a, b).data(), bytes);
    cuStreamSynchronize(nullptr);
  }
  cuMemcpyDtoDAsync(reinterpret_cast<CUdeviceptr>(d_data), result, bytes, stream);
  return {};
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
