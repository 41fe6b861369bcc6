#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <blockjit/device.hpp>

#include "runtime/measure/timing.hpp"

namespace blockjit::measure {

/// A stream of one GPU, whose context is current on the opening thread while the stream lives.
/// Its memory and timers must be released before it is.
class GpuStream {
 public:
  /// Throws `unsupported` if there is no driver, or if the build has no CUDA back end.
  static std::unique_ptr<GpuStream> open(Device device);

  GpuStream() = default;
  GpuStream(const GpuStream&) = delete;
  GpuStream& operator=(const GpuStream&) = delete;
  virtual ~GpuStream() = default;

  [[nodiscard]] virtual Device device() const = 0;
  /// The `CUstream`.
  [[nodiscard]] virtual void* handle() const = 0;
  [[nodiscard]] virtual std::int64_t l2_bytes() const = 0;

  /// Device memory, with any contents. Null for no bytes.
  [[nodiscard]] virtual std::shared_ptr<std::byte> allocate(std::size_t bytes) = 0;

  // These three come after all the work that is queued. Only `download` waits for it.
  virtual void upload(std::span<const std::byte> from, std::byte* to) = 0;
  virtual void download(const std::byte* from, std::span<std::byte> to) = 0;
  virtual void copy(std::span<const std::byte> from, std::byte* to) = 0;

  /// Captures what `queue` puts on the stream as a graph. The timer replays it between two events.
  [[nodiscard]] virtual Timer capture(const Work& queue) = 0;
};

inline Device device_of(const GpuStream* gpu) {
  return gpu == nullptr ? Device::cpu() : gpu->device();
}

}  // namespace blockjit::measure
