#include "codegen/x86/elements.hpp"
#include "codegen/x86/weights.hpp"

namespace blockjit::x86 {
namespace {

constexpr Reg64 kStrips = r8;
constexpr Reg64 kRows = r9;  // The strip's first row.
constexpr Reg64 kRowsLeft = rdx;
constexpr Reg64 kThreeStrides = r10;
constexpr Reg64 kStride = r11;
/// Each of these reaches four rows, by adding 0 to 3 strides.
constexpr std::array kRowGroups{rdi, r12, r13, r14};

// Once the chunk is packed, the same registers are reused for the prefetches.
constexpr Reg64 kAdvance = r9;
constexpr Reg64 kAdvanceFlip = r10;
constexpr Reg64 kStripStride = r12;
constexpr Reg64 kThreeStripStrides = r11;

/// The bytes of each row that one transposition takes.
constexpr int kSquareBytes = 32;

using LoadRow = std::function<void(const Vector& codes, int row)>;
using Xbyak::Zmm;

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
        strip_bytes_(geometry.weight_row.bytes_for(kChunk) * geometry.isa.lanes()),
        strips_(as.stack(geometry.loop.strips * strip_bytes_)),
        first_row_(as.variable()) {}

  void begin_block() override { as.zero_stack(frame.nans, geometry.map.block_cols * kFloatBytes); }

  void begin_chunk() override {
    as.mov(kStride, b_.row_stride);
    as.lea(kThreeStrides, ptr[kStride + kStride * 2]);
    as.vmovaps(top_bits_, as.splat(0x80808080));
    as.imul(rax, frame.start, -geometry.isa.lanes());
    as.lea(kStrips, ptr[strips_ + rax]);
    as.mov(kRows, frame.first_col);
    as.add(kRows, frame.panel_col);
    as.imul(kRows, kStride);
    as.add(kRows, b_.data);
    as.mov(first_row_, kRows);
    as.mov(kRowsLeft, frame.cols);
    as.sub(kRowsLeft, frame.panel_col);
    Label done;
    for (int strip = 0; strip < geometry.loop.strips; ++strip) {
      pack_strip(strip);
      as.imul(rax, kStride, geometry.isa.lanes());
      as.add(kRows, rax);
      as.sub(kRowsLeft, geometry.isa.lanes());
      as.jle(done);
    }
    as.L(done);
    aim_prefetches();
  }

  [[nodiscard]] RegExp quad(int strip, int index) const override {
    const int offset = strip * strip_bytes_;
    return kStrips + in_strip(index) + offset;
  }

  // The prefetches walk down the rows of every strip. They are spread over the
  // loop so that memory stays busy.
  void step(int step, const std::array<Vector, 2>& /*temps*/) override {
    follow_index();
    const int bytes = advance_bytes();
    for (int turn = 0; turn < step * geometry.isa.lanes() / bytes; ++turn) {
      for (int strip = 0; strip < geometry.loop.strips; ++strip) {
        for (int line = 0; line < bytes; line += kLineBytes)
          prefetch(nth(kPrefetch, strip, kStripStride, kThreeStripStrides) + lead() + line);
      }
      as.add(kPrefetch, kAdvance);
      if (has_two_halves()) as.xor_(kAdvance, kAdvanceFlip);
    }
  }

 private:
  /// A row's part of a chunk is prefetched in two halves, unless it is a single line.
  [[nodiscard]] bool has_two_halves() const {
    return geometry.weight_row.bytes_for(kChunk) > kLineBytes;
  }
  [[nodiscard]] int advance_bytes() const {
    return geometry.weight_row.bytes_for(kChunk) / (has_two_halves() ? 2 : 1);
  }

  void aim_prefetches() {
    as.mov(kPrefetch, first_row_);
    as.add(kPrefetch, frame.start);
    as.imul(rax, kStride, geometry.map.block_cols);
    as.lea(rax, ptr[kPrefetch + rax - geometry.weight_row.padded_bytes]);
    compare_lead_with_end();
    as.cmovge(kPrefetch, rax);

    if (has_two_halves()) {
      // Alternately to the row's second half, and to the next row's first.
      as.mov(kAdvance, advance_bytes());
      as.lea(kAdvanceFlip, ptr[kStride - advance_bytes()]);
      as.xor_(kAdvanceFlip, kAdvance);
    } else {
      as.mov(kAdvance, kStride);
    }
    as.imul(kStripStride, kStride, geometry.isa.lanes());
    as.lea(kThreeStripStrides, ptr[kStripStride + kStripStride * 2]);
  }

  void pack_strip(int strip) {
    Label edge;
    Label by_bytes;
    Label packed;
    const int summary_offset = strip * geometry.isa.vector_bytes();
    as.vmovaps(summary_, ptr[at_panel(frame.nans, kFloatBytes, rax) + summary_offset]);
    as.mov(kIndex, frame.start);
    as.cmp(b_.col_stride, item_bytes());
    as.jne(by_bytes);
    as.cmp(kRowsLeft, geometry.isa.lanes());
    as.jl(edge);
    as.mov(kIndexEnd, frame.end);
    if (tail_bytes() != 0) {
      as.clamp(kIndexEnd, geometry.weight_row.bytes - tail_bytes());
      as.cmp(kIndex, kIndexEnd);
      as.jge(edge);
    }
    pack_squares(
        strip, [&](const Ymm& codes, int row) { as.vmovups(codes, row_address(row)); },
        [&](const Vector& codes, int row) {
          as.vinserti64x4(Zmm(codes.getIdx()), Zmm(codes.getIdx()), row_address(row), 1);
        });
    as.cmp(kIndex, frame.end);
    as.jge(packed);
    as.L(edge);
    if (geometry.isa.has_avx512 &&
        (tail_bytes() != 0 || geometry.spec.n % geometry.isa.lanes() != 0)) {
      pack_masked(strip);
      as.jmp(packed);
    }
    as.L(by_bytes);
    pack_bytes(strip);

    as.L(packed);
    as.vmovaps(ptr[at_panel(frame.nans, kFloatBytes, rax) + summary_offset], summary_);
  }

  [[nodiscard]] int item_bytes() const { return byte_size(geometry.weight_row.type); }
  [[nodiscard]] int tail_bytes() const { return geometry.weight_row.bytes % kSquareBytes; }

  static Address row_address(int row) {
    return ptr[nth(kRowGroups.at(row / 4), row % 4, kStride, kThreeStrides)];
  }

  // Transposes up to `kIndexEnd`. A zmm takes a second row, 4 further on, in its upper half.
  void pack_squares(int strip, const LoadRow& load, const LoadRow& load_upper) {
    const int groups = geometry.isa.lanes() / 4;
    as.lea(kRowGroups[0], ptr[kRows + kIndex]);
    for (int group = 1; group < groups; ++group) {
      as.lea(kRowGroups.at(group), ptr[kRowGroups.at(group - 1) + kStride * 4]);
    }
    const auto four_from = [&](int first) {
      return std::array{as.vector(first), as.vector(first + 1), as.vector(first + 2),
                        as.vector(first + 3)};
    };
    as.loop(kIndex, kSquareBytes, kIndexEnd, [&] {
      follow_index();
      for (int index = 0; index < 8; ++index) {
        const int row = index / 4 * geometry.isa.lanes() / 2 + index % 4;
        load(Ymm(index), row);
        if (geometry.isa.has_avx512) load_upper(as.vector(index), row + 4);
      }
      const auto first = transpose_halves(as, four_from(0), as.vector(8));
      const auto later = transpose_halves(as, four_from(4), as.vector(9));
      const Vector codes = as.vector(10);
      for (int index = 0; index < 8; ++index) {
        join_halves(codes, first[index % 4], later[index % 4], index / 4);
        as.vmovaps(ptr[quad(strip, index)], codes);
        summarize(codes);
      }
      for (int group = 0; group < groups; ++group) as.add(kRowGroups.at(group), kSquareBytes);
    });
  }

  // Takes the first or the second 16 bytes of every 32.
  void join_halves(const Vector& codes, const Vector& first, const Vector& later, int half) {
    if (geometry.isa.has_avx512) {
      as.vshufi32x4(codes, first, later, half == 0 ? 0x88 : 0xDD);
    } else if (half == 0) {
      as.vinserti128(codes, first, Xmm(later.getIdx()), 1);
    } else {
      as.vperm2i128(codes, first, later, 0x31);
    }
  }

  // The edges of the matrix, with AVX-512. A masked load reads nothing past K, and nothing at all
  // of a row past N.
  void pack_masked(int strip) {
    const Address no_bytes = as.splat(0);
    const Address tail = as.splat((std::uint32_t{1} << tail_bytes()) - 1);
    const auto load = [&](const Ymm& codes, int row) {
      as.mov(eax, -1);
      as.cmp(kIndex, geometry.weight_row.bytes - kSquareBytes);
      as.cmovg(eax, tail);
      as.cmp(kRowsLeft, row);
      as.cmovle(eax, no_bytes);
      as.kmovd(k1, eax);
      as.vmovdqu8(codes | k1 | as.T_z, row_address(row));
    };
    as.mov(kIndexEnd, frame.end);
    pack_squares(strip, load, [&](const Vector& codes, int row) {
      load(ymm10, row);
      as.vinserti64x4(Zmm(codes.getIdx()), Zmm(codes.getIdx()), ymm10, 1);
    });
  }

  // The rest of the chunk, a quad at a time: for any stride along K, and at AVX2's edges.
  void pack_bytes(int strip) {
    const Reg64 source = rdi;
    const Reg64 target = kRowGroups[1];
    const Reg64 lane = rcx;
    const Vector codes = as.vector(0);
    const Address lanes = as.variable();
    as.mov(rax, kRowsLeft);
    as.clamp(rax, geometry.isa.lanes());
    as.mov(lanes, rax);
    as.loop(kIndex, PackedLayout::kLaneBytes, frame.end, [&] {
      Label copied;
      follow_index();
      as.lea(target, ptr[quad(strip, 0)]);
      as.zero(codes);
      as.vmovaps(ptr[target], codes);
      for (int j = 0; j < PackedLayout::kLaneBytes; j += item_bytes()) {
        as.lea(source, ptr[kIndex + j]);
        as.cmp(source, static_cast<std::uint32_t>(geometry.weight_row.bytes));
        as.jge(copied);
        if (item_bytes() == 2) as.shr(source, 1);
        as.imul(source, b_.col_stride);
        as.add(source, kRows);
        as.count(lane, 1, lanes, [&] {
          copy_element(as, target + lane * PackedLayout::kLaneBytes + j, source,
                       geometry.weight_row.type);
          as.add(source, kStride);
        });
      }
      as.L(copied);
      as.vmovaps(codes, ptr[target]);
      summarize(codes);
    });
  }

  void summarize(const Vector& codes) {
    if (!geometry.loop.has_fp8_as_f32) return;
    as.or_bits(codes, codes, top_bits_);
    as.vpmaxub(summary_, summary_, codes);
  }

  Argument b_;
  int strip_bytes_;
  RegExp strips_;
  Address first_row_;
  Vector summary_ = as.vector(15);
  Vector top_bits_ = as.vector(14);
};

}  // namespace

std::unique_ptr<WeightSource> make_transposing_source(const StageContext& context) {
  return std::make_unique<TransposingSource>(context);
}

}  // namespace blockjit::x86
