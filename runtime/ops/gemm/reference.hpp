#pragma once

#include <cstdint>
#include <optional>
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

/// One group's arguments as those of a dense GEMM with no epilogue. Alpha's values are in `alphas`.
GemmArgs group_args(const GemmSpec& spec, const GemmArgs& args, std::int64_t group,
                    std::vector<float>& alphas);

double gate(Gate kind, std::optional<float> limit, double g, double u);

/// The values that a row has once it is cast or quantized to `format`.
std::vector<double> rounded(const Format& format, const std::vector<double>& row,
                            float encode_scale = 1);

/// Whole rows of any GEMM's output, for rows that are in `group`, before they are rounded.
std::vector<std::vector<double>> output_rows(const GemmSpec& spec, const GemmArgs& args,
                                             std::int64_t group, const Indices& rows);

/// Element (i, j) of a matrix, element i of a vector, or a scalar. An extent of 1 repeats.
double at(const TensorView& view, std::int64_t i, std::int64_t j = 0);

/// The same elements of a matrix.
std::vector<double> read(const TensorView& matrix, const Indices& rows, const Indices& cols);

/// |actual - expected| / |expected| in 2-norms. NaN if either holds a NaN.
double relative_error(const std::vector<double>& actual, const std::vector<double>& expected);

/// The relative error of quantized values, beyond that of rounding the `exact` ones, which gives
/// `rounded`. A value that lay near a tie and went the other way adds almost nothing to it.
double error_beyond_rounding(const std::vector<double>& actual, const std::vector<double>& exact,
                             const std::vector<double>& rounded);

/// The relative error that a right result may have: 1e-5, plus the rounding of its output type.
double tolerance(DType out);
/// The same for values that were `rounded`. A sum that lies near a tie may round the other way.
double tolerance_after(const Format& rounding);

}  // namespace blockjit::reference
