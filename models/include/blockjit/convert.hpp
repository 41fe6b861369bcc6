#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <blockjit/checkpoint.hpp>
#include <blockjit/export.hpp>
#include <blockjit/format.hpp>
#include <blockjit/runtime.hpp>

namespace blockjit {

/// In bytes of the output.
struct ConvertProgress {
  std::int64_t total = 0;
  std::int64_t done = 0;
  std::int64_t resumed = 0;  ///< The part of `done` that an earlier run wrote.
};

struct ConvertOptions {
  /// `bf16`, `f16` or `f32` dequantizes. `fp8_block(128, 128)`, `nvfp4` or `mxfp4` quantizes,
  /// and the last two also take a source that is in FP8.
  Format to = bf16;
  /// How to read a quantized source.
  CheckpointOptions source{};
  /// Globs of more layers to leave alone when quantizing. Each must match one.
  std::vector<std::string> skip{};
  /// Whether to check and report, and write nothing.
  bool dry_run = false;
  /// By default BLOCKJIT_NUM_THREADS, or as many as OpenMP would use. At most 8 work.
  std::optional<int> threads{};
  /// Called often, on the calling thread. To stop the conversion, throw from it.
  std::function<void(const ConvertProgress&)> progress{};
};

struct ConvertReport {
  struct Layer {
    std::string name;
    Checkpoint::Layer source;
    /// Why it is not quantized, such as "embedding". Empty if it is converted.
    std::string left_alone{};
    /// |quantized - source| / |source| in 2-norms, once it has been quantized.
    std::optional<double> error{};
    /// What the output holds it as. An FP8 layer that FP4 leaves alone is dequantized.
    Format to{};
  };
  struct File {
    std::string name;
    std::int64_t bytes = 0;
    bool resumed = false;  ///< Whether an earlier run wrote it.
  };

  std::vector<Layer> layers;
  std::vector<File> files;
  /// What the source folder has that is not copied, such as weights in other formats.
  std::vector<std::string> left_out;
  /// What a person should know of the output, such as that transformers refuses its layout.
  std::vector<std::string> warnings;
};

/// Converts the checkpoint at `source`, a folder or a file, into the folder `destination`. That
/// must be absent, empty, or left by the same call when it was stopped, which then resumes. A file
/// gets its name only once it is complete and on the disk. The source is only read. Conversions
/// into different folders may run at once, also on one runtime.
BLOCKJIT_API ConvertReport convert(Runtime& runtime, const std::filesystem::path& source,
                                   const std::filesystem::path& destination,
                                   const ConvertOptions& options = {});

}  // namespace blockjit
