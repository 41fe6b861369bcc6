#pragma once

#include <string>
#include <vector>

#include <blockjit/convert.hpp>

#include "runtime/checkpoint/layers.hpp"

/// What transformers and other loaders need of a checkpoint that we quantize.
namespace blockjit::conversion {

/// The config's list of the modules that are not quantized.
std::vector<std::string> modules_left_alone(const checkpoint::Contents& source,
                                            const ConvertReport& report, const Format& to);

nlohmann::ordered_json scheme_for(const Format& to, const std::vector<std::string>& left_alone);

/// Where transformers is known not to load the output directly.
std::vector<std::string> loader_warnings(const ConvertReport& report, const Format& to);

}  // namespace blockjit::conversion
