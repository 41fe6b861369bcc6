#include "codegen/x86/weights.hpp"

namespace blockjit::x86 {
namespace {

/// Reads packed strips where they lie.
class PackedSource final : public WeightSource {
 public:
  explicit PackedSource(const StageContext& context)
      : WeightSource(context), first_quads_(as.stack(geometry.map.block_cols)) {}

  void begin_block() override {
    as.count(rsi, geometry.isa.lanes(), geometry.map.block_cols, [&] {
      clamped_column(rax, rsi);
      as.divide_rax(geometry.isa.lanes());
      as.imul(rax, rax, strip_bytes());
      as.add(rax, Assembler::argument(offsetof(GemmBlock, b)).data);
      as.add(rax, PackedLayout::kHeaderBytes);
      as.prefetcht1(ptr[rax - PackedLayout::kHeaderBytes]);
      as.mov(ptr[first_quads_ + rsi], rax);
    });
  }

  void begin_chunk() override {
    load_strip_registers(first_quads_, 1);
    aim_prefetches(0);
  }

  [[nodiscard]] RegExp quad(int strip, int index) const override {
    return strip_register(strip) + in_strip(index);
  }

  void step(int step, const std::array<Vector, 2>& /*temps*/) override {
    follow_index();
    const int bytes = step * geometry.isa.lanes();
    for (int strip = 0; strip < geometry.loop.strips; ++strip) {
      for (int line = 0; line < bytes; line += kLineBytes) {
        prefetch(strip_register(strip) + kPrefetch + line);
      }
    }
    as.add(kPrefetch, bytes);
  }

  void begin_later_tiles() override {
    aim_prefetches(geometry.weight_row.bytes_for(kChunk));
    for (int strip = 0; strip < geometry.loop.strips; ++strip)
      as.add(strip_register(strip), kPrefetch);
  }

  void later_step(int step) override {
    const int bytes = step * geometry.isa.lanes();
    for (int line = 0; line < bytes; line += kLineBytes)
      as.prefetcht1(ptr[strip_register(0) + line]);
    as.add(strip_register(0), bytes);
  }

  // Once every strip has had its turn, the prefetches go to the stack, which is in the cache.
  void end_later_tile() override {
    for (int strip = 1; strip < geometry.loop.strips; ++strip)
      as.mov(strip_register(strip - 1), strip_register(strip));
    as.lea(strip_register(geometry.loop.strips - 1), ptr[frame.accumulators]);
  }

  void end_block() override {
    if (!geometry.loop.has_fp8_as_f32) return;
    as.count(rsi, geometry.isa.lanes(), geometry.map.block_cols, [&] {
      as.mov(rax, ptr[first_quads_ + rsi]);
      as.vmovups(as.vector(0), ptr[rax - PackedLayout::kHeaderBytes]);
      as.vmovups(ptr[frame.nans + rsi * kFloatBytes], as.vector(0));
    });
  }

 private:
  // Sets `kPrefetch` to an offset from each strip's start, for the chunk that is `further` bytes
  // on.
  void aim_prefetches(int further) {
    const std::int64_t lead_bytes = std::int64_t{lead() + further} * geometry.isa.lanes();
    const std::int64_t to_next_block =
        std::int64_t{geometry.map.block_cols / geometry.isa.lanes() - 1} * strip_bytes() +
        PackedLayout::kHeaderBytes;
    as.mov(kPrefetch, lead_bytes);
    as.mov(rax, lead_bytes + to_next_block);
    compare_lead_with_end(further);
    as.cmovge(kPrefetch, rax);
    as.imul(rax, frame.start, geometry.isa.lanes());
    as.add(kPrefetch, rax);
  }

  [[nodiscard]] int strip_bytes() const {
    return static_cast<int>(geometry.weight_row.packed.strip_bytes());
  }

  RegExp first_quads_;  ///< For each strip of the block, a pointer to its first quad.
};

}  // namespace

std::unique_ptr<WeightSource> make_packed_source(const StageContext& context) {
  return std::make_unique<PackedSource>(context);
}

}  // namespace blockjit::x86
