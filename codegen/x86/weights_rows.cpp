#include "codegen/x86/weights.hpp"

namespace blockjit::x86 {
namespace {

/// Reads a block's 8 rows of weights in place, with lanes along K. Here a quad is one vector of
/// consecutive codes of one row.
///
/// NaNs are rare, so the rows share one running check, and are searched one by one only if it
/// fires. The largest unsigned byte finds 0xFF, and the largest signed byte 0x7F.
class RowSource final : public WeightSource {
 public:
  explicit RowSource(const StageContext& context)
      : WeightSource(context),
        rows_(as.stack(kYmmLanes * kPointerBytes)),
        largest_(as.stack(2 * geometry.isa.vector_bytes())),
        to_next_block_(as.variable()) {}

  void begin_block() override {
    const Argument b = Assembler::argument(offsetof(GemmBlock, b));
    for (int col = 0; col < kYmmLanes; ++col) {
      const Reg64 row = strip_register(col);
      const int entry = col * kPointerBytes;
      clamped_column(row, RegExp(col));
      as.imul(row, b.row_stride);
      as.add(row, b.data);
      as.mov(ptr[rows_ + entry], row);
    }
    as.imul(rax, b.row_stride, kYmmLanes);
    as.sub(rax, geometry.weight_row.padded_bytes);
    as.mov(to_next_block_, rax);
    as.zero_stack(largest_, 2 * geometry.isa.vector_bytes());
  }

  void begin_chunk() override {
    if (geometry.map.panels > 1) load_strip_registers(rows_, kPointerBytes);
    as.xor_(kPrefetch, kPrefetch);
    compare_lead_with_end();
    as.cmovge(kPrefetch, to_next_block_);
    as.add(kPrefetch, frame.start);
  }

  [[nodiscard]] RegExp quad(int strip, int index) const override {
    const int offset = index * geometry.isa.vector_bytes();
    return strip_register(strip) + kIndex + offset;
  }

  void step(int step, const std::array<Vector, 2>& temps) override {
    for (int strip = 0; strip < geometry.loop.strips; ++strip) {
      for (int line = 0; line < step; line += kLineBytes)
        prefetch(strip_register(strip) + kPrefetch + lead() + line);
    }
    as.add(kPrefetch, step);
    if (!geometry.loop.has_fp8_as_f32) return;

    const auto& [as_unsigned, as_signed] = temps;
    as.vmovaps(as_unsigned, ptr[largest_]);
    as.vmovaps(as_signed, ptr[largest_ + geometry.isa.vector_bytes()]);
    for (int strip = 0; strip < geometry.loop.strips; ++strip) {
      for (int index = 0; index < step / geometry.isa.vector_bytes(); ++index) {
        as.vpmaxub(as_unsigned, as_unsigned, ptr[quad(strip, index)]);
        as.vpmaxsb(as_signed, as_signed, ptr[quad(strip, index)]);
      }
    }
    as.vmovaps(ptr[largest_], as_unsigned);
    as.vmovaps(ptr[largest_ + geometry.isa.vector_bytes()], as_signed);
  }

  void end_block() override {
    if (!geometry.loop.has_fp8_as_f32) return;
    Label done;
    const Ymm top_bits = ymm1;
    const Ymm summary = ymm2;
    as.zero_stack(frame.nans, kYmmBytes);
    as.vmovdqa(top_bits, as.splat(0x80808080));
    as.zero(summary);
    for (int part = 0; part < geometry.isa.vector_bytes(); part += kYmmBytes) {
      as.vpor(ymm0, top_bits, ptr[largest_ + geometry.isa.vector_bytes() + part]);
      as.vpmaxub(summary, summary, ymm0);
      as.vpmaxub(summary, summary, ptr[largest_ + part]);
    }
    nan_bytes_to_eax(summary);
    as.test(eax, eax);
    as.jz(done);
    as.count(rdi, 1, kYmmLanes, [&] {
      as.mov(strip_register(0), ptr[rows_ + rdi * kPointerBytes]);
      as.zero(summary);
      as.count(kIndex, kYmmBytes, geometry.weight_row.bytes, [&] {
        as.vpor(ymm0, top_bits, ptr[quad(0, 0)]);
        as.vpmaxub(summary, summary, ymm0);
      });
      nan_bytes_to_eax(summary);
      as.neg(eax);
      as.sbb(eax, eax);  // All ones, unless it was zero.
      as.mov(ptr[frame.nans + rdi * kFloatBytes], eax);
    });
    as.L(done);
  }

 private:
  void nan_bytes_to_eax(const Ymm& summary) {
    as.vpcmpeqb(summary, summary, as.splat(0xFFFFFFFF));
    as.vpmovmskb(eax, summary);
  }

  RegExp rows_;  ///< A pointer for each column of the block.
  RegExp largest_;
  Address to_next_block_;
};

}  // namespace

std::unique_ptr<WeightSource> make_row_source(const StageContext& context) {
  return std::make_unique<RowSource>(context);
}

}  // namespace blockjit::x86
