#include "codegen/x86/elements.hpp"
#include "codegen/x86/weights.hpp"

namespace blockjit::x86 {
namespace {

constexpr Reg64 kRows = r12;  // The strip's first row.
constexpr Reg64 kRowsLeft = rdx;
constexpr Reg64 kLaterRows = r13;
constexpr Reg64 kThreeStrides = r14;
constexpr Reg64 kStride = r15;
constexpr Ymm kSummary = ymm15;
constexpr Ymm kTopBits = ymm14;

// While a tile multiplies, the same registers steer its prefetches.
constexpr Reg64 kAdvance = r12;
constexpr Reg64 kAdvanceFlip = r14;
constexpr Reg64 kStripStride = r13;
constexpr Reg64 kThreeStripStrides = r15;

/// base + index * stride, for an index up to 3.
RegExp nth(const Reg64& base, int index, const Reg64& stride, const Reg64& three_strides) {
  if (index == 0) return base;
  return index == 3 ? base + three_strides : base + stride * index;
}

/// Packs one panel and chunk of row-major weights at a time, into L1. It takes any strides.
class TransposingSource final : public WeightSource {
 public:
  explicit TransposingSource(const StageContext& context)
      : WeightSource(context),
        b_(Assembler::argument(offsetof(GemmBlock, b))),
        strip_bytes_(geometry.code_bytes(kChunk) * PackedLayout::kStripRows),
        strips_(as.stack(geometry.strips() * strip_bytes_)),
        first_row_(as.variable()) {}

  void begin_block() override { as.zero_stack(frame.nans, geometry.block_cols() * kFloatBytes); }

  void begin_chunk() override {
    as.mov(kStride, b_.row_stride);
    as.lea(kThreeStrides, ptr[kStride + kStride * 2]);
    as.vmovdqa(kTopBits, as.splat(0x80808080));
    as.imul(rax, frame.start, -PackedLayout::kStripRows);
    for (int strip = 0; strip < geometry.strips(); ++strip) {
      const int offset = strip * strip_bytes_;
      as.lea(strip_register(strip), ptr[strips_ + rax + offset]);
    }
    as.mov(kRows, frame.first_col);
    as.add(kRows, frame.panel_col);
    as.imul(kRows, kStride);
    as.add(kRows, b_.data);
    as.mov(first_row_, kRows);
    as.mov(kRowsLeft, frame.cols);
    as.sub(kRowsLeft, frame.panel_col);
    Label done;
    for (int strip = 0; strip < geometry.strips(); ++strip) {
      pack_strip(strip);
      as.lea(kRows, ptr[kRows + kStride * kLanes]);
      as.sub(kRowsLeft, kLanes);
      as.jle(done);
    }
    as.L(done);
    aim_prefetches();
  }

  // The prefetches walk down the 8 rows of every strip, a line at a time. They are spread over the
  // loop so that memory stays busy.
  void step(int step, const std::array<Ymm, 2>& /*temps*/) override {
    for (int line = 0; line < step * PackedLayout::kStripRows / kLineBytes; ++line) {
      for (int strip = 0; strip < geometry.strips(); ++strip) {
        prefetch(nth(kPrefetch, strip, kStripStride, kThreeStripStrides) + lead());
      }
      as.add(kPrefetch, kAdvance);
      if (has_two_lines()) as.xor_(kAdvance, kAdvanceFlip);
    }
  }

 private:
  [[nodiscard]] bool has_two_lines() const { return geometry.code_bytes(kChunk) > kLineBytes; }

  void aim_prefetches() {
    as.mov(kPrefetch, first_row_);
    as.add(kPrefetch, frame.start);
    as.imul(rax, kStride, geometry.block_cols());
    as.lea(rax, ptr[kPrefetch + rax - geometry.padded_row_bytes()]);
    compare_lead_with_end();
    as.cmovge(kPrefetch, rax);

    if (has_two_lines()) {
      // Alternately to the row's second line, and to the next row's first.
      as.mov(kAdvance, kLineBytes);
      as.lea(kAdvanceFlip, ptr[kStride - kLineBytes]);
      as.xor_(kAdvanceFlip, kAdvance);
    } else {
      as.mov(kAdvance, kStride);
    }
    as.imul(kStripStride, kStride, kLanes);
    as.lea(kThreeStripStrides, ptr[kStripStride + kStripStride * 2]);
  }

  void pack_strip(int strip) {
    Label by_bytes;
    Label packed;
    const int summary_offset = strip * kVectorBytes;
    as.vmovdqa(kSummary, ptr[at_panel(frame.nans, kFloatBytes, rax) + summary_offset]);
    as.mov(kIndex, frame.start);
    as.cmp(kRowsLeft, kLanes);
    as.jl(by_bytes);
    as.cmp(b_.col_stride, 1);
    as.jne(by_bytes);
    as.mov(kIndexEnd, frame.end);
    if (geometry.row_bytes() != geometry.padded_row_bytes()) {
      as.clamp(kIndexEnd, geometry.padded_row_bytes() - kVectorBytes);
      as.cmp(kIndex, kIndexEnd);
      as.jge(by_bytes);
    }
    pack_vectors(strip);
    as.cmp(kIndex, frame.end);
    as.jge(packed);
    as.L(by_bytes);
    pack_bytes(strip);

    as.L(packed);
    as.vmovdqa(ptr[at_panel(frame.nans, kFloatBytes, rax) + summary_offset], kSummary);
  }

  // Transposes 8 rows of 32 bytes at a time.
  void pack_vectors(int strip) {
    const Reg64 rows = rdi;
    as.lea(rows, ptr[kRows + kIndex]);
    as.lea(kLaterRows, ptr[rows + kStride * 4]);
    as.loop(kIndex, kVectorBytes, kIndexEnd, [&] {
      for (int row = 0; row < 4; ++row) {
        as.vmovdqu(Ymm(row), ptr[nth(rows, row, kStride, kThreeStrides)]);
        as.vmovdqu(Ymm(4 + row), ptr[nth(kLaterRows, row, kStride, kThreeStrides)]);
      }
      const auto first = transpose_halves(as, {ymm0, ymm1, ymm2, ymm3}, ymm8);
      const auto later = transpose_halves(as, {ymm4, ymm5, ymm6, ymm7}, ymm9);
      const Ymm codes = ymm10;
      for (int index = 0; index < 2 * 4; ++index) {
        if (index < 4) {
          as.vinserti128(codes, first[index], Xmm(later[index].getIdx()), 1);
        } else {
          as.vperm2i128(codes, first[index - 4], later[index - 4], 0x31);
        }
        as.vmovdqa(ptr[quad(strip, index)], codes);
        summarize(codes);
      }
      as.add(rows, kVectorBytes);
      as.add(kLaterRows, kVectorBytes);
    });
  }

  // The rest of the chunk, a quad at a time: at the edges, and for any stride along K.
  void pack_bytes(int strip) {
    const Reg64 source = rdi;
    const Reg64 target = kLaterRows;
    const Reg64 lane = rcx;
    const Address lanes = as.variable();
    as.mov(rax, kRowsLeft);
    as.clamp(rax, kLanes);
    as.mov(lanes, rax);
    as.loop(kIndex, PackedLayout::kLaneBytes, frame.end, [&] {
      Label copied;
      as.lea(target, ptr[quad(strip, 0)]);
      as.zero(ymm0);
      as.vmovdqa(ptr[target], ymm0);
      for (int j = 0; j < PackedLayout::kLaneBytes; ++j) {
        as.lea(source, ptr[kIndex + j]);
        as.cmp(source, static_cast<std::uint32_t>(geometry.row_bytes()));
        as.jge(copied);
        as.imul(source, b_.col_stride);
        as.add(source, kRows);
        as.count(lane, 1, lanes, [&] {
          copy_element(as, target + lane * PackedLayout::kLaneBytes + j, source, e4m3);
          as.add(source, kStride);
        });
      }
      as.L(copied);
      as.vmovdqa(ymm0, ptr[target]);
      summarize(ymm0);
    });
  }

  void summarize(const Ymm& codes) {
    if (geometry.fp4()) return;
    as.vpor(codes, codes, kTopBits);
    as.vpmaxub(kSummary, kSummary, codes);
  }

  Argument b_;
  int strip_bytes_;
  RegExp strips_;
  Address first_row_;
};

}  // namespace

std::unique_ptr<WeightSource> make_transposing_source(const StageContext& context) {
  return std::make_unique<TransposingSource>(context);
}

}  // namespace blockjit::x86
