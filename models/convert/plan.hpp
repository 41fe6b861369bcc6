#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <blockjit/convert.hpp>

#include "models/checkpoint/layers.hpp"
#include "models/checkpoint/safetensors_header.hpp"
#include "models/convert/output_layout.hpp"

namespace blockjit::conversion {

/// One tensor of the source, and what it becomes.
struct Item {
  const checkpoint::StoredTensor* source = nullptr;
  const checkpoint::StoredLayer* layer = nullptr;  ///< Null if the tensor is copied.
  std::size_t report_index = 0;                    ///< In `ConvertReport::layers`.
  /// One, or when quantizing the codes, the scales and any global scale. A stack that is written as
  /// numbered experts has those of each matrix in turn.
  std::vector<PlannedTensor> outputs{};
  Format to{};

  // For quantizing.
  std::string group{};  ///< Its key in `Plan::groups`.
  /// Each has a global scale of its own. One may have two of the layer's matrices: gate and up.
  std::int64_t experts = 1;
  bool is_unstacked = false;
  bool transposes = false;  ///< Whether the codes and the scales are written as [k,n].
  /// Whether the global scale to write is the encode scale, rather than its reciprocal.
  bool encodes = false;
};

/// A file of the output is `text`, and then either `items` or all of `original`.
struct PlannedFile {
  std::string name;
  std::int64_t bytes = 0;
  std::string text{};
  std::vector<Item> items{};
  std::filesystem::path original{};
};

/// Every byte's place in the output, worked out from the source's headers.
class Plan {
 public:
  /// Throws if the options make no sense for this source.
  Plan(const std::filesystem::path& source, const ConvertOptions& options);
  /// For a model that is in no file. The plan has no tensor's bytes, so it cannot be written.
  Plan(const std::string& config, SafetensorsHeader tensors,
       const QuantizationPlanOptions& options);

  /// In the order of writing. The index and the config come last, so nothing loads before then.
  std::vector<PlannedFile> files;
  ConvertReport report;
  /// The quantized layers of each `fusion_group`.
  std::map<std::string, std::vector<const checkpoint::StoredLayer*>> groups;

  /// Whether a tensor that is copied is a weight that loaders will cast to f16, by the new config.
  [[nodiscard]] bool loads_as_f16(const checkpoint::StoredTensor& tensor) const;

  /// It changes with the source's files and with any option that changes the output.
  [[nodiscard]] std::string fingerprint() const;

 private:
  /// Messages call the source `name`.
  void make(const std::string& name, const ConvertOptions& options);
  void choose_dequantized();
  void plan_dequantized(const checkpoint::StoredLayer& layer, std::size_t index, DType to);
  void plan_quantized(const checkpoint::StoredLayer& layer, std::size_t index,
                      const OutputLayout& layout);
  void choose_quantized(const ConvertOptions& options);
  /// Fills the report, and returns the layer of each of its entries.
  std::vector<const checkpoint::StoredLayer*> sort_layers(const ConvertOptions& options);
  /// If the layer is stored in slices, as MiMo-V2's q, k and v are, this gives each slice its own
  /// FP8 blocks and returns true.
  bool plan_slices(const std::string& name, Item& item);
  void add_shards();
  void add_other_files();

  checkpoint::Contents source_;
  Format to_;
  std::optional<std::set<std::string>> only_;  ///< As in `QuantizationPlanOptions`.
  /// Those that are not quantized are no layers of a checkpoint, but become them.
  checkpoint::StoredLayers stacks_;
  /// What a tensor becomes, if it is not copied. An item with no outputs is dropped.
  std::map<const checkpoint::StoredTensor*, Item> changes_;
  std::optional<OutputLayout> layout_;  ///< When quantizing.
};

}  // namespace blockjit::conversion
