#pragma once

#include <blockjit/safetensors.hpp>

#include "models/checkpoint/index.hpp"

/// What a conversion keeps of the metadata in headers and in an index: all but what describes the
/// source's quantization or its bytes.
namespace blockjit::conversion {

/// It also has the "format" that transformers asks for.
SafetensorsFile::Metadata header_metadata(SafetensorsFile::Metadata source);

/// An index with no shards yet.
checkpoint::Index index_with_metadata(const checkpoint::Index& source);

}  // namespace blockjit::conversion
