#include "models/convert/metadata.hpp"

#include "models/checkpoint/signs.hpp"

namespace blockjit::conversion {

using checkpoint::speaks_of_quantization;

SafetensorsFile::Metadata header_metadata(SafetensorsFile::Metadata source) {
  std::erase_if(source, [](const auto& entry) {
    const std::string& key = entry.first;
    return speaks_of_quantization(key) || key.starts_with("modelspec.hash");
  });
  source.emplace("format", "pt");
  return source;
}

checkpoint::Index index_with_metadata(const checkpoint::Index& source) {
  checkpoint::Index index{.shards = {}, .metadata = source.metadata};
  std::erase_if(index.metadata, [](const auto& entry) {
    const auto& [key, value] = entry;
    return speaks_of_quantization(key) ||
           (key.ends_with("format") && speaks_of_quantization(value));
  });
  return index;
}

}  // namespace blockjit::conversion
