#include "codegen/x86/epilogue.hpp"

#include "codegen/x86/elements.hpp"
#include "codegen/x86/prepare.hpp"
#include "codegen/x86/row_addressing.hpp"

namespace blockjit::x86 {
namespace {

constexpr Reg64 kCol = r8;  // Within the block.
constexpr Reg64 kRow = r9;
constexpr Reg64 kAccumulators = r10;
constexpr Reg64 kOut = r11;
constexpr Reg64 kLiveLanes = r12;
constexpr Xbyak::Opmask kLiveMask = k1;
constexpr Ymm kAlpha = ymm15;
constexpr Ymm kBias = ymm14;
constexpr Ymm kIsNan = ymm13;

class EpilogueEmitter : StageContext {
 public:
  explicit EpilogueEmitter(const StageContext& context)
      : StageContext(context),
        spec_(geometry.spec),
        out_(Assembler::argument(offsetof(GemmBlock, out))),
        narrowed_(as.stack(kLineBytes)) {}

  void emit(const RowBlock& rows) {
    const OutputRows out_rows(as, kOut);
    as.count(kCol, kYmmLanes, frame.cols, [&] {
      load_column_terms();
      as.lea(kAccumulators, ptr[frame.totals + kCol * kFloatBytes]);
      out_rows.first(rows);
      clamped_column(rax, kCol);
      as.imul(rax, out_.col_stride);
      as.add(kOut, rax);
      as.count(kRow, 1, rows.rows, [&] {
        finish(ymm0);
        store(ymm0);
        as.add(kAccumulators, geometry.accumulators.row_bytes);
        out_rows.next();
      });
    });
  }

 private:
  // Loads what is the same for every row of these 8 columns: alpha, the bias, and which are NaN.
  void load_column_terms() {
    as.mov(kLiveLanes, frame.cols);
    as.sub(kLiveLanes, kCol);
    as.clamp(kLiveLanes, kYmmLanes);
    if (geometry.isa.has_avx512) {
      as.xor_(eax, eax);
      as.bts(rax, kLiveLanes);
      as.dec(eax);
      as.kmovb(kLiveMask, eax);
    }
    load_vector(kAlpha, offsetof(GemmBlock, alpha), f32);
    if (spec_.bias) load_vector(kBias, offsetof(GemmBlock, bias), *spec_.bias);

    if (!geometry.loop.has_fp8_as_f32) {
      as.zero(kIsNan);  // E2M1 has no NaN, and decoding to bf16 keeps it.
      return;
    }
    as.vpcmpeqb(ymm0, ymm0, ymm0);
    as.vpcmpeqb(kIsNan, ymm0, ptr[frame.nans + kCol * kFloatBytes]);
    as.zero(ymm1);
    as.vpcmpeqd(kIsNan, kIsNan, ymm1);
    as.vpxor(kIsNan, kIsNan, ymm0);
  }

  void load_vector(const Ymm& value, std::size_t argument, DType type) {
    const Argument vector = Assembler::argument(argument);
    const auto element = [&](int lane) {
      clamped_column(rax, kCol + lane);
      as.imul(rax, vector.col_stride);
      as.add(rax, vector.data);
      return RegExp(rax);
    };
    gather(as, value, element, type, ymm0);
  }

  void finish(const Ymm& value) {
    as.vorps(value, kIsNan, ptr[kAccumulators]);
    if (const int loss = sums_loss(geometry); loss != 0) {
      as.vmulps(value, value, as.splat(power_of_two(loss)));
    }
    as.vmulps(value, value, kAlpha);
    if (spec_.bias) as.vaddps(value, value, kBias);
  }

  // One store if the columns are contiguous and, without AVX-512's masks, all 8 exist. Otherwise
  // the elements are copied one by one.
  void store(const Ymm& value) {
    const int size = byte_size(spec_.out);
    Label scattered;
    Label stored;
    if (!geometry.isa.has_avx512) {
      as.cmp(kLiveLanes, kYmmLanes);
      as.jne(scattered);
    }
    as.cmp(out_.col_stride, size);
    as.jne(scattered);
    store_narrowed(as, geometry.isa.has_avx512 ? ptr[kOut] | kLiveMask : ptr[kOut], value,
                   spec_.out, {ymm1, ymm2});
    as.jmp(stored);

    as.L(scattered);
    store_narrowed(as, ptr[narrowed_], value, spec_.out, {ymm1, ymm2});
    as.mov(rdi, kOut);
    as.count(rsi, 1, kLiveLanes, [&] {
      copy_element(as, rdi, narrowed_ + rsi * size, spec_.out);
      as.add(rdi, out_.col_stride);
    });
    as.L(stored);
  }

  const GemmSpec& spec_;
  Argument out_;
  RegExp narrowed_;
};

}  // namespace

void emit_epilogue(const StageContext& context, const RowBlock& rows) {
  EpilogueEmitter(context).emit(rows);
}

}  // namespace blockjit::x86
