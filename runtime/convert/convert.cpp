#include <fmt/format.h>

#include <algorithm>

#include <blockjit/convert.hpp>

#include "codegen/text.hpp"
#include "runtime/convert/destination.hpp"
#include "runtime/convert/layer_jobs.hpp"
#include "runtime/convert/selection.hpp"

namespace blockjit {
namespace conversion {
namespace {

using checkpoint::NamedFile;

constexpr std::int64_t kCopyBytes = 1 << 20;
constexpr std::size_t kMostOpenShards = 16;

ConvertProgress progress_at_start(const ConvertReport& report) {
  ConvertProgress progress;
  for (const ConvertReport::File& file : report.files) {
    progress.total += file.bytes;
    if (file.resumed) progress.done = progress.resumed += file.bytes;
  }
  return progress;
}

class FileWriter {
 public:
  FileWriter(Runtime& runtime, Plan& plan, const ConvertOptions& options)
      : plan_(plan),
        to_(options.to),
        jobs_(options, progress_at_start(plan.report)),
        shop_(runtime, jobs_) {}

  void write(const PlannedFile& file, const NamedFile& out) {
    jobs_.add(std::ssize(file.text),
              [&](Scratch& /*scratch*/) { out.write(0, std::as_bytes(std::span(file.text))); });
    if (!file.original.empty()) copy(NamedFile::to_read(file.original), 0, out, 0, file.bytes);
    for (const Item& item : file.items) {
      if (item.layer == nullptr) {
        copy(shop_.file_of(*item.source), item.source->header.offset, out, item.outputs[0].offset,
             item.outputs[0].bytes);
      } else if (to_.scaled()) {
        ConvertReport::Layer& entry = plan_.report.layers[item.report_index];
        entry.error = quantize_layer(shop_, item, to_, encode_scale_of(entry.name), out);
      } else {
        dequantize_layer(shop_, item, to_.element(), out);
      }
    }
    jobs_.finish();
    if (const std::int64_t count = shop_.overflows.exchange(0); count != 0) {
      plan_.report.warnings.push_back(fmt::format(
          "{} has weights that are too large for f16, and are infinite: {}. bf16 would hold them",
          quote(file.name), count));
    }
  }

 private:
  void copy(const NamedFile& from, std::int64_t from_offset, const NamedFile& to,
            std::int64_t to_offset, std::int64_t bytes) {
    for (std::int64_t done = 0; done < bytes; done += kCopyBytes) {
      const std::int64_t count = std::min(kCopyBytes, bytes - done);
      jobs_.add(count, [=](Scratch& scratch) {
        const std::span<std::byte> piece = scratch.plain.take(count);
        from.read(from_offset + done, piece);
        to.write(to_offset + done, piece);
      });
    }
  }

  float encode_scale_of(const std::string& layer) {
    if (to_ != nvfp4) return 1;
    const auto [entry, is_new] = encode_scales_.try_emplace(fusion_group(layer));
    if (is_new) entry->second = shared_encode_scale(shop_, plan_.groups.at(entry->first));
    return entry->second;
  }

  Plan& plan_;
  Format to_;
  Jobs jobs_;
  Workshop shop_;
  std::map<std::string, float> encode_scales_;
};

}  // namespace

NamedFile Workshop::file_of(const checkpoint::StoredTensor& tensor) {
  if (const auto open = files_.find(&tensor.shard); open != files_.end()) return open->second;
  if (files_.size() == kMostOpenShards) files_.clear();
  return files_.emplace(&tensor.shard, NamedFile::to_read(tensor.shard.path)).first->second;
}

}  // namespace conversion

ConvertReport convert(Runtime& runtime, const std::filesystem::path& source,
                      const std::filesystem::path& destination, const ConvertOptions& options) {
  conversion::Plan plan(source, options);
  conversion::Destination folder(source, destination, plan);
  if (options.dry_run) return std::move(plan.report);

  folder.begin();
  conversion::FileWriter writer(runtime, plan, options);
  for (std::size_t index = 0; index < plan.files.size(); ++index) {
    if (plan.report.files[index].resumed) continue;
    const conversion::PlannedFile& file = plan.files[index];
    folder.write(file, [&](const checkpoint::NamedFile& out) { writer.write(file, out); });
  }
  folder.finish();
  return std::move(plan.report);
}

}  // namespace blockjit
