#pragma once

#include <optional>
#include <string>
#include <vector>

#include <blockjit/convert.hpp>
#include <blockjit/runtime.hpp>

/// Each command prints its result on stdout and returns the exit status, or throws.
namespace blockjit::cli {

inline constexpr int kFailure = 1;
inline constexpr int kBadUsage = 2;

/// The command line, as typed.
struct Arguments {
  std::vector<std::string> specs;
  std::vector<std::string> manifests;
  std::vector<std::string> targets;
  std::string device = "cpu";
  RuntimeOptions runtime;
  std::string source_path;
  std::string destination;
  ConvertOptions conversion;
  std::optional<int> jobs;
  bool json = false;
  bool variants = false;
  bool in_place = false;
  bool startup = false;
  bool nvcc = false;
  bool source = false;
  bool assembly = false;

  /// The quoted specs and then the manifests', without repeats. There is at least one.
  [[nodiscard]] std::vector<Spec> all_specs() const;
  /// The named targets without repeats, or else the device's.
  [[nodiscard]] std::vector<Target> all_targets(const Runtime& for_device) const;
};

int info(const Arguments& arguments);
int bench(const Arguments& arguments);
int bench_gpu(const Arguments& arguments);
int bench_startup(const Arguments& arguments);
int check(const Arguments& arguments);
int convert(const Arguments& arguments);
int inspect(const Arguments& arguments);
int prewarm(const Arguments& arguments);

}  // namespace blockjit::cli
