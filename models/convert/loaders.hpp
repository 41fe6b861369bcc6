#pragma once

#include <nlohmann/json_fwd.hpp>

#include <blockjit/convert.hpp>

#include "models/checkpoint/layers.hpp"
#include "models/convert/output_layout.hpp"
#include "models/convert/side_files.hpp"

namespace blockjit::conversion {

/// The config's quantization entry, which tells loaders the format and every module that is left
/// alone.
nlohmann::ordered_json config_entry(const checkpoint::Contents& source, const ConvertReport& report,
                                    const Format& to, const OutputLayout& layout,
                                    const SideFiles& side_files);

}  // namespace blockjit::conversion
