#include <algorithm>
#include <cmath>

#include <blockjit/convert.hpp>

#include "codegen/sizes.hpp"
#include "models/checkpoint/widen.hpp"
#include "models/convert/destination.hpp"
#include "models/convert/layer_jobs.hpp"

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

void check_fits_f16(const checkpoint::StoredTensor& tensor, std::span<const std::byte> piece,
                    std::vector<float>& values) {
  constexpr float kLeastThatOverflows = 65520;
  const DType type = dtype_named(tensor.header.dtype).value_or(f32);
  values.resize(piece.size() / byte_size(type));
  checkpoint::widen(type, piece.data(), values);
  const auto overflows = [](float value) {
    return std::abs(value) >= kLeastThatOverflows && std::isfinite(value);
  };
  if (std::ranges::count_if(values, overflows) != 0) reject_f16_overflow(tensor);
}

class FileWriter {
 public:
  FileWriter(Runtime& runtime, Plan& plan, const ConvertOptions& options)
      : plan_(plan), jobs_(options, progress_at_start(plan.report)), shop_(runtime, jobs_) {}

  void write(const PlannedFile& file, const NamedFile& out) {
    jobs_.add(std::ssize(file.text),
              [&](Scratch& /*scratch*/) { out.write(0, std::as_bytes(std::span(file.text))); });
    if (!file.original.empty()) copy(NamedFile::to_read(file.original), 0, out, 0, file.bytes);
    for (const Item& item : file.items) {
      if (item.layer == nullptr) {
        copy(shop_.file_of(*item.source), item.source->header.offset, out, item.outputs[0].offset,
             item.outputs[0].bytes, plan_.loads_as_f16(*item.source) ? item.source : nullptr);
      } else if (item.to.scaled()) {
        ConvertReport::Layer& entry = plan_.report.layers[item.report_index];
        entry.error = quantize_layer(shop_, item, encode_scales_of(item), out);
      } else {
        dequantize_layer(shop_, item, out);
      }
    }
    jobs_.finish();
  }

 private:
  /// If the bytes are those of a tensor that `must_fit_f16`, it checks that too.
  void copy(const NamedFile& from, std::int64_t from_offset, const NamedFile& to,
            std::int64_t to_offset, std::int64_t bytes,
            const checkpoint::StoredTensor* must_fit_f16 = nullptr) {
    for (std::int64_t done = 0; done < bytes; done += kCopyBytes) {
      const std::int64_t count = std::min(kCopyBytes, bytes - done);
      jobs_.add(count, [=](Scratch& scratch) {
        const std::span<std::byte> piece = scratch.plain.take(count);
        from.read(from_offset + done, piece);
        if (must_fit_f16 != nullptr) check_fits_f16(*must_fit_f16, piece, scratch.row);
        to.write(to_offset + done, piece);
      });
    }
  }

  std::span<const float> encode_scales_of(const Item& item) {
    if (item.to != nvfp4) return {};
    const auto [entry, is_new] = encode_scales_.try_emplace(item.group);
    if (is_new)
      entry->second = shared_encode_scales(shop_, plan_.groups.at(item.group), item.experts);
    return entry->second;
  }

  Plan& plan_;
  Jobs jobs_;
  Workshop shop_;
  std::map<std::string, std::vector<float>> encode_scales_;
};

}  // namespace

NamedFile Workshop::file_of(const checkpoint::StoredTensor& tensor) {
  if (const auto open = files_.find(&tensor.shard); open != files_.end()) return open->second;
  if (files_.size() == kMostOpenShards) files_.clear();
  return files_.emplace(&tensor.shard, tensor.shard.open()).first->second;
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
