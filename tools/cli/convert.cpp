#include <fmt/ranges.h>

#include <algorithm>
#include <csignal>
#include <map>

#include <blockjit/convert.hpp>

#include "codegen/fail.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/progress_line.hpp"
#include "tools/cli/shown.hpp"

namespace blockjit::cli {
namespace {

using Layer = ConvertReport::Layer;

constexpr std::size_t kWorstLayers = 5;

void show(ProgressLine& line, const ConvertProgress& progress) {
  if (progress.done == progress.resumed) return;
  const double rate = static_cast<double>(progress.done - progress.resumed) / line.seconds();
  const auto left =
      static_cast<std::int64_t>(static_cast<double>(progress.total - progress.done) / rate);
  line.show(fmt::format("{:3}%  {} of {}  {}/s  {}:{:02} left",
                        100 * progress.done / progress.total, size_text(progress.done),
                        size_text(progress.total), size_text(rate), left / 60, left % 60),
            progress.done == progress.total);
}

std::vector<std::int64_t> shape_of(const Layer& layer) {
  std::vector shape{layer.source.n, layer.source.k};
  if (layer.source.experts) shape.insert(shape.begin(), *layer.source.experts);
  return shape;
}

std::int64_t bytes_of(const ConvertReport& report) {
  std::int64_t bytes = 0;
  for (const ConvertReport::File& file : report.files) bytes += file.bytes;
  return bytes;
}

Json json_of(const ConvertReport& report) {
  Json layers = Json::array();
  for (const Layer& layer : report.layers) {
    const bool stays = !layer.left_alone.empty();
    layers.push_back({{"name", layer.name},
                      {"shape", shape_of(layer)},
                      {"from", to_string(layer.source.format)},
                      {"to", to_string(layer.to)},
                      {"left_alone", stays ? Json(layer.left_alone) : Json()},
                      {"error", layer.error ? Json(*layer.error) : Json()}});
  }
  Json files = Json::array();
  for (const ConvertReport::File& file : report.files) {
    files.push_back({{"name", file.name}, {"bytes", file.bytes}, {"resumed", file.resumed}});
  }
  return {{"bytes", bytes_of(report)},
          {"files", files},
          {"left_out", report.left_out},
          {"warnings", report.warnings},
          {"layers", layers}};
}

void print_plan(const ConvertReport& report, const Format& to) {
  for (const Layer& layer : report.layers) {
    fmt::print("{} [{}] {} -> {}\n", printable(layer.name), fmt::join(shape_of(layer), ", "),
               to_string(layer.source.format),
               layer.left_alone.empty() ? to_string(to) : "left alone: " + layer.left_alone);
  }
  for (const ConvertReport::File& file : report.files) {
    fmt::print("{:>10}  {}{}\n", size_text(file.bytes), printable(file.name),
               file.resumed ? "  (already written)" : "");
  }
}

void print_worst(std::vector<Layer> layers) {
  std::erase_if(layers, [](const Layer& layer) { return !layer.error; });
  if (layers.empty()) return;
  std::ranges::sort(layers, std::greater(), &Layer::error);
  layers.resize(std::min(layers.size(), kWorstLayers));
  fmt::print("The largest relative errors:\n");
  for (const Layer& layer : layers) {
    fmt::print("  {:.4f}  {}\n", layer.error.value_or(0), printable(layer.name));
  }
}

void print_summary(const ConvertReport& report, const Arguments& arguments) {
  std::map<std::string, int> left_alone;
  for (const Layer& layer : report.layers) ++left_alone[layer.left_alone];
  const bool is_dry = arguments.conversion.dry_run;
  const auto resumed = std::ranges::count(report.files, true, &ConvertReport::File::resumed);
  fmt::print("{} {}: {} ({} bytes). Files: {}{}. Layers converted to {}: {}.\n",
             is_dry ? "Would write" : "Wrote", arguments.destination, size_text(bytes_of(report)),
             bytes_of(report), report.files.size(),
             resumed == 0 ? "" : fmt::format(", with {} from an earlier run", resumed),
             to_string(arguments.conversion.to), left_alone[""]);
  left_alone.erase("");
  for (const auto& [reason, count] : left_alone) fmt::print("Left alone, {}: {}\n", reason, count);
  for (const std::string& name : report.left_out) fmt::print("Not copied: {}\n", printable(name));
}

/// Whether a path that does not exist has the form OWNER/NAME.
bool is_hub_id(const std::filesystem::path& path) {
  return path.is_relative() && std::ranges::distance(path) == 2 && !exists(path.parent_path());
}

}  // namespace

int convert(const Arguments& arguments) {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes is then an error like a full disk.
  if (is_hub_id(arguments.source_path)) {
    fail(ErrorCode::invalid_argument,
         "there is no file or folder {0}. If it is a model on the Hugging Face Hub, download it "
         "first: hf download {0} --local-dir FOLDER",
         arguments.source_path);
  }
  Runtime runtime(arguments.runtime);
  ConvertOptions options = arguments.conversion;
  ConvertReport report;
  {
    ProgressLine line;
    options.progress = [&](const ConvertProgress& progress) { show(line, progress); };
    report = blockjit::convert(runtime, arguments.source_path, arguments.destination, options);
  }
  for (const std::string& warning : report.warnings)
    fmt::print(stderr, "blockjit: warning: {}\n", warning);
  if (arguments.json) {
    print_json(json_of(report));
    return 0;
  }
  if (options.dry_run) print_plan(report, options.to);
  print_summary(report, arguments);
  if (!options.dry_run) print_worst(report.layers);
  return 0;
}

}  // namespace blockjit::cli
