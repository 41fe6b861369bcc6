#include "codegen/x86/prepare.hpp"

#include "codegen/x86/decoder.hpp"
#include "codegen/x86/elements.hpp"
#include "codegen/x86/nibble_decoder.hpp"
#include "codegen/x86/row_block.hpp"
#include "codegen/x86/scale_address.hpp"

namespace blockjit::x86 {
namespace {

constexpr Reg64 kRow = r8;  // Within its block.
constexpr Reg64 kRowEnd = r9;
constexpr Reg64 kK = r10;
constexpr Reg64 kRecord = r11;
constexpr Reg64 kRowData = r12;
constexpr Reg64 kRowScales = r13;
constexpr Reg64 kSource = r14;  // The span's elements, contiguous.
constexpr Ymm kFactor = ymm15;
constexpr Ymm kScale = ymm14;
constexpr Ymm kTemp = ymm13;

/// Floats below 2^8 can take a factor of 2^120.
constexpr int kLargestExponent = 7;

class PrepareEmitter {
 public:
  PrepareEmitter(Assembler& as, const Geometry& geometry)
      : as_(as),
        geometry_(geometry),
        type_(geometry.spec.a.element()),
        a_(Assembler::argument(offsetof(GemmBlock, a))),
        scales_(as, geometry.spec.a, geometry.spec.k, offsetof(GemmBlock, a_scales)),
        span_(geometry.span()),
        copy_(as.stack(span_ * kFloatBytes)) {}

  void emit() {
    const Tiling& tiling = geometry_.tiling;
    as_.imul(kRow, rsi, tiling.rows);
    as_.mov(rax, kRow);
    as_.divide_rax(tiling.block_rows);
    const RowBlock block(as_, geometry_);
    as_.sub(kRow, block.first_row);
    as_.lea(kRowEnd, ptr[kRow + tiling.rows]);
    as_.loop(kRow, 1, kRowEnd, [&] { row(block); });
  }

 private:
  void row(const RowBlock& block) {
    // Rows that only fill the last register tile repeat the last real one.
    as_.mov(rax, block.rows);
    as_.dec(rax);
    as_.cmp(rax, kRow);
    as_.cmovg(rax, kRow);
    as_.add(rax, block.first_row);
    as_.add(rax, Assembler::field(offsetof(GemmBlock, pass.row_begin)));
    as_.mov(kRowData, rax);
    as_.imul(kRowData, a_.row_stride);
    as_.add(kRowData, a_.data);
    if (geometry_.spec.a.scaled()) {
      scales_.row_address();
      as_.mov(kRowScales, rax);
    }

    as_.imul(kRecord, kRow, geometry_.record_bytes());
    as_.add(kRecord, block.records);
    as_.count(kK, span_, geometry_.spec.k, [&] {
      if (geometry_.integers()) {
        write_integers();
      } else {
        write_floats();
      }
      next_span(block);
    });
  }

  void next_span(const RowBlock& block) {
    Label in_this_chunk;
    as_.add(kRecord, geometry_.span_bytes());
    as_.lea(rax, ptr[kK + span_]);
    as_.test(eax, kChunk - 1);
    as_.jnz(in_this_chunk);
    as_.sub(kRecord, geometry_.record_bytes());
    as_.add(kRecord, block.chunk_stride);
    as_.L(in_this_chunk);
  }

  // Each 8 codes become twice their values: the even ones and then the odd, as the weights do.
  void write_integers() {
    const Ymm values = ymm0;
    const Ymm odd = ymm1;
    const Xmm total = xmm2;
    as_.mov(rax, kK);
    as_.shr(rax, 1);
    // Each half of the register gets 16 codes. A short span leaves the upper one zero.
    as_.vmovq(xmm0, ptr[kRowData + rax]);
    if (span_ == kVectorBytes) {
      as_.vpbroadcastq(odd, ptr[kRowData + rax + kPointerBytes]);
      as_.vpblendd(values, values, odd, 0xF0);
    }
    as_.vpsrlw(odd, values, 4);
    as_.vpunpckldq(values, values, odd);
    as_.vpand(values, values, as_.splat(0x0F0F0F0F));
    as_.vmovdqa(odd, nibble_table(as_, Nibbles::twice));
    as_.vpshufb(values, odd, values);
    as_.vmovdqu(ptr[kRecord], span_ == kVectorBytes ? values : xmm0);

    as_.vmovdqa(odd, as_.splat(0x01010101 * kNibbleOffset));
    as_.vpmaddubsw(values, odd, values);
    as_.vpmaddwd(values, values, as_.splat(0xFFFFFFFF));
    as_.vextracti128(total, values, 1);
    for (const int order : {0x4E, 0xB1}) {
      as_.vpaddd(total, total, xmm0);
      as_.vpshufd(xmm0, total, order);
    }
    as_.vpaddd(total, total, xmm0);

    // Both operands are doubled.
    const int widened = geometry_.spec.a.scale_type() == e4m3 ? kWidenedE4m3Exponent : 0;
    load_scale();
    as_.vmulps(kScale, kScale, as_.splat(power_of_two(-2 - widened)));
    write_scale();
    if (geometry_.scales_integer_rows()) {
      as_.vcvtdq2ps(total, total);
      as_.vmulss(total, total, Xmm(kScale.getIdx()));
    }
    as_.vmovd(ptr[kRecord + geometry_.correction_offset()], total);
  }

  void write_floats() {
    find_source();
    if (geometry_.spec.a.scaled()) {
      load_scale();
      as_.vmovaps(kFactor, as_.splat(power_of_two(gain() - kWidenedE4m3Exponent)));
    } else if (geometry_.has_row_scales()) {
      choose_scale();
    } else {
      as_.vmovaps(kFactor, as_.splat(power_of_two(gain())));
    }
    write_values();
    if (geometry_.has_row_scales()) write_scale();
  }

  // A span that is strided, or that ends past K, is first copied into zeros on the stack.
  void find_source() {
    Label copy;
    Label found;
    as_.mov(kSource, kK);
    as_.imul(kSource, a_.col_stride);
    as_.add(kSource, kRowData);
    as_.mov(rcx, geometry_.spec.k);
    as_.sub(rcx, kK);
    as_.cmp(rcx, span_);
    as_.jl(copy);
    as_.cmp(a_.col_stride, byte_size(type_));
    as_.je(found);

    as_.L(copy);
    as_.clamp(rcx, span_);
    as_.zero_stack(copy_, span_ * byte_size(type_));
    as_.count(rdx, 1, rcx, [&] {
      copy_element(as_, copy_ + rdx * byte_size(type_), kSource, type_);
      as_.add(kSource, a_.col_stride);
    });
    as_.lea(kSource, ptr[copy_]);
    as_.L(found);
  }

  void load_scale() {
    as_.mov(rax, kK);
    scales_.col_offset();
    broadcast(as_, kScale, kRowScales + rax, geometry_.spec.a.scale_type(), kTemp);
  }

  void write_scale() {
    as_.vmovss(ptr[kRecord + geometry_.row_scale_offset()], Xmm(kScale.getIdx()));
  }

  // Floats get a scale too: the least power of two, from 1 up, that keeps the span finite once
  // it carries the decoder's factor. Magnitudes are compared as integers, so NaN is the largest.
  void choose_scale() {
    const Ymm largest = ymm0;
    const Ymm value = ymm1;
    as_.vmovaps(largest, as_.splat(power_of_two(kLargestExponent)));
    for (int k = 0; k < span_; k += kLanes) {
      load(value, k);
      as_.vpand(value, value, as_.splat(0x7F800000));
      as_.vpmaxsd(largest, largest, value);
    }
    as_.vperm2i128(value, largest, largest, 1);
    as_.vpmaxsd(largest, largest, value);
    for (const int order : {0x4E, 0xB1}) {
      as_.vpshufd(value, largest, order);
      as_.vpmaxsd(largest, largest, value);
    }
    const Ymm excess = largest;
    as_.vpsubd(excess, largest, as_.splat(power_of_two(kLargestExponent)));
    as_.vpaddd(kScale, excess, as_.splat(power_of_two(0)));
    as_.vmovaps(kFactor, as_.splat(power_of_two(gain())));
    as_.vpsubd(kFactor, kFactor, excess);
  }

  void write_values() {
    const int vectors = std::min(4, span_ / kLanes);
    for (int k = 0; k < span_; k += vectors * kLanes) {
      std::array<Ymm, 4> values{ymm0, ymm1, ymm2, ymm3};
      for (int i = 0; i < vectors; ++i) {
        load(values[i], k + i * kLanes);
        as_.vmulps(values[i], values[i], kFactor);
      }
      if (geometry_.lanes_along_k()) values = in_quad_order(values);
      for (int i = 0; i < vectors; ++i) {
        const int offset = (k + i * kLanes) * kFloatBytes;
        as_.vmovaps(ptr[kRecord + offset], values[i]);
      }
    }
  }

  // Vector j of the result holds every fourth value from j on, as a decoded quad does.
  std::array<Ymm, 4> in_quad_order(const std::array<Ymm, 4>& values) {
    const std::array<Ymm, 4> rows{ymm4, ymm5, ymm6, ymm7};
    for (int i = 0; i < 4; ++i) {
      as_.vperm2f128(rows[i], values[i / 2], values[2 + i / 2], i % 2 == 0 ? 0x20 : 0x31);
    }
    return transpose_halves(as_, rows, kTemp);
  }

  void load(const Ymm& value, int k) {
    const int offset = k * byte_size(type_);
    widen(as_, value, ptr[kSource + offset], type_, kTemp);
  }

  [[nodiscard]] int gain() const {
    if (geometry_.fp4()) return -kNibbleFloatExponent;
    return decode_loss(geometry_.tiling.decode) - prepare_loss(geometry_.spec);
  }

  Assembler& as_;
  const Geometry& geometry_;
  DType type_;
  Argument a_;
  ScaleAddress scales_;
  int span_;
  RegExp copy_;
};

}  // namespace

void emit_prepare(Assembler& as, const Geometry& geometry) { PrepareEmitter(as, geometry).emit(); }

}  // namespace blockjit::x86
