#pragma once

#include <optional>
#include <string>
#include <vector>

#include <blockjit/convert.hpp>
#include <blockjit/model.hpp>
#include <blockjit/runtime.hpp>
#include <blockjit/version.hpp>

#include "runtime/manifest.hpp"

/// Each command prints its result on stdout and returns the exit status, or throws.
namespace blockjit::cli {

inline constexpr int kFailure = 1;
inline constexpr int kBadUsage = 2;

/// The command line, as typed.
struct Arguments {
  std::vector<std::string> specs;
  std::vector<std::string> manifests;
  std::vector<std::string> models;
  ModelOptions model;
  std::vector<std::string> targets;
  std::optional<std::string> device;
  RuntimeOptions runtime;
  std::string source_path;
  std::string destination;
  ConvertOptions conversion;
  std::optional<int> jobs;
  std::optional<std::int64_t> max_size;
  std::optional<std::string> plot;
  bool print_manifest = false;
  bool json = false;
  bool variants = false;
  bool in_place = false;
  bool startup = false;
  bool nvcc = false;
  bool source = false;
  bool assembly = false;

  [[nodiscard]] bool has_specs() const;
  /// The quoted specs, then the manifests' and the models'. There is at least one.
  [[nodiscard]] std::vector<ManifestLine> all_lines() const;
  /// The same without repeats.
  [[nodiscard]] std::vector<Spec> all_specs() const;
  /// The same, once the device is known to have a kernel for each. It skips a line that it has
  /// none for, if that was prewarmed for another target.
  [[nodiscard]] std::vector<Spec> device_specs(const Runtime& for_device) const;
  [[nodiscard]] Device named_device() const;
  /// The named targets without repeats, or else the device's.
  [[nodiscard]] std::vector<Target> all_targets(const Runtime& for_device) const;

  /// Prints a line at once. Beside JSON, a table serves as progress, on stderr.
  void print_table(const std::string& line) const;
};

int info(const Arguments& arguments);
int bench(const Arguments& arguments);
int bench_startup(const Arguments& arguments);
int cache_list(const Arguments& arguments);
int cache_verify(const Arguments& arguments);
int cache_prune(const Arguments& arguments);
int cache_clear(const Arguments& arguments);
int check(const Arguments& arguments);
int convert(const Arguments& arguments);
int inspect(const Arguments& arguments);
int prewarm(const Arguments& arguments);
int tune(const Arguments& arguments);

}  // namespace blockjit::cli
