#pragma once

#include <memory>

#include "codegen/x86/block_frame.hpp"

namespace blockjit::x86 {

/// Brings quads of codes to the micro-kernel. There is a subclass for each way in which weights lie
/// in memory. For FP8 as f32, it also fills the block's NaN summaries. It reads nothing outside the
/// weights; columns past N get any codes.
class WeightSource : protected StageContext {
 public:
  explicit WeightSource(const StageContext& context) : StageContext(context) {}
  WeightSource(const WeightSource&) = delete;
  WeightSource& operator=(const WeightSource&) = delete;
  virtual ~WeightSource() = default;

  virtual void begin_block() = 0;
  /// Makes the current panel and chunk readable, and sets `kPrefetch`.
  virtual void begin_chunk() = 0;

  /// The address of a strip's quad, counted from `kIndex`.
  [[nodiscard]] virtual RegExp quad(int strip, int index) const = 0;
  /// Starts each pass of the innermost loop, which covers `step` bytes of each row.
  virtual void step(int step, const std::array<Vector, 2>& temps) = 0;

  /// The register tiles that read decoded weights would leave the memory idle. So they prefetch the
  /// panel's next chunk, a strip each. `begin_later_tiles` follows the chunk's last `step`.
  virtual void begin_later_tiles() {}
  virtual void later_step(int /*step*/) {}
  virtual void end_later_tile() {}

  virtual void end_block() {}

 protected:
  /// A quad's place in a strip, counted from where `kIndex` was at the last `follow_index`.
  [[nodiscard]] RegExp in_strip(int index) const;
  void follow_index() const;

  /// Points the strip registers at the current panel's entries in a table for the block.
  void load_strip_registers(const RegExp& pointers, int bytes_per_col) const;

  void prefetch(const RegExp& line) const;
  /// By how many bytes of a row the prefetches lead the loads.
  [[nodiscard]] int lead() const;
  /// Emits a comparison that is "greater or equal" once the prefetches have passed the end of the
  /// rows, and should go to the next block's. They start `further` bytes on than the chunk's own.
  void compare_lead_with_end(int further = 0) const;
};

std::unique_ptr<WeightSource> make_packed_source(const StageContext& context);
std::unique_ptr<WeightSource> make_row_source(const StageContext& context);
std::unique_ptr<WeightSource> make_transposing_source(const StageContext& context);

}  // namespace blockjit::x86
