#pragma once

#include <cstdint>
#include <vector>

#include <blockjit/gemm.hpp>

namespace blockjit::reference {

using Indices = std::vector<std::int64_t>;

/// Up to `most` indices below `count`, spread evenly, with the first and the last among them.
Indices sample(std::int64_t count, std::int64_t most);

/// One row of a matrix that is not packed, with each element times its scale.
std::vector<double> dequantize_row(const Format& format, const Operand& matrix, std::int64_t row);

/// alpha * a * transpose(b) + bias in float64, before the cast: `cols` values for each of `rows`.
std::vector<double> gemm(const GemmSpec& spec, const GemmArgs& args, const Indices& rows,
                         const Indices& cols);

/// The same elements of a matrix.
std::vector<double> read(const TensorView& matrix, const Indices& rows, const Indices& cols);

/// |actual - expected| / |expected| in 2-norms. NaN if either holds a NaN.
double relative_error(const std::vector<double>& actual, const std::vector<double>& expected);

/// The relative error that a right result may have: 1e-5, plus the rounding of its output type.
double tolerance(DType out);

}  // namespace blockjit::reference
