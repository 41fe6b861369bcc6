#include "codegen/x86/epilogue.hpp"

#include "codegen/x86/elements.hpp"
#include "codegen/x86/prepare.hpp"
#include "codegen/x86/row_addressing.hpp"

namespace blockjit::x86 {
namespace {

constexpr Reg64 kCol = r8;  // Within the block.
constexpr Reg64 kRow = r9;
constexpr Reg64 kAccumulators = r10;
constexpr Reg64 kOutRow = r11;
constexpr Reg64 kLiveLanes = r12;
constexpr Reg64 kOut = r13;
constexpr Xbyak::Opmask kLiveMask = k1;

class EpilogueEmitter : StageContext {
 public:
  explicit EpilogueEmitter(const StageContext& context)
      : StageContext(context),
        spec_(geometry.spec),
        out_(Assembler::argument(offsetof(GemmBlock, out))),
        alphas_(as.stack(geometry.scale_entry_bytes())),
        biases_(as.stack(spec_.bias ? geometry.scale_entry_bytes() : 0)),
        narrowed_(as.stack(kLineBytes)) {}

  void emit(const RowBlock& rows) {
    as.count(kCol, kYmmLanes, frame.cols, [&] { store_column_terms(); });
    const OutputRows out_rows(as, kOutRow);
    out_rows.first(rows);
    as.mov(rax, frame.first_col);
    as.imul(rax, out_.col_stride);
    as.add(kOutRow, rax);
    as.lea(kAccumulators, ptr[frame.totals]);
    // A row at a time, so that each cache line of the output is written at once.
    as.count(kRow, 1, rows.rows, [&] {
      as.mov(kOut, kOutRow);
      as.count(kCol, kYmmLanes, frame.cols, [&] {
        find_live_lanes();
        finish(ymm0);
        store(ymm0);
        as.mov(rax, out_.col_stride);
        as.lea(kOut, ptr[kOut + rax * kYmmLanes]);
      });
      as.add(kAccumulators, geometry.accumulators.row_bytes);
      out_rows.next();
    });
  }

 private:
  [[nodiscard]] static Address at_column(const RegExp& floats) {
    return ptr[floats + kCol * kFloatBytes];
  }

  // What is the same for every row of 8 columns: alpha, the bias, and which are NaN. E2M1 has no
  // NaN, and decoding to bf16 keeps it, so only FP8 as f32 has summaries. They become masks.
  void store_column_terms() {
    store_vector(alphas_, offsetof(GemmBlock, alpha), f32);
    if (spec_.bias) store_vector(biases_, offsetof(GemmBlock, bias), *spec_.bias);
    if (!geometry.loop.has_fp8_as_f32) return;
    const Ymm is_nan = ymm2;
    as.vpcmpeqb(ymm0, ymm0, ymm0);
    as.vpcmpeqb(is_nan, ymm0, at_column(frame.nans));
    as.zero(ymm1);
    as.vpcmpeqd(is_nan, is_nan, ymm1);
    as.vpxor(is_nan, is_nan, ymm0);
    as.vmovaps(at_column(frame.nans), is_nan);
  }

  void store_vector(const RegExp& floats, std::size_t argument, DType type) {
    const Argument vector = Assembler::argument(argument);
    const auto element = [&](int lane) {
      clamped_column(rax, kCol + lane);
      as.imul(rax, vector.col_stride);
      as.add(rax, vector.data);
      return RegExp(rax);
    };
    Label loaded;
    as.mov(rax, vector.data);
    broadcast(as, ymm1, rax, type, ymm0);
    as.cmp(vector.col_stride, 0);
    as.je(loaded);
    gather(as, ymm1, element, type, ymm0);
    as.L(loaded);
    as.vmovaps(at_column(floats), ymm1);
  }

  void find_live_lanes() {
    as.mov(kLiveLanes, frame.cols);
    as.sub(kLiveLanes, kCol);
    as.clamp(kLiveLanes, kYmmLanes);
    if (!geometry.isa.has_avx512) return;
    as.xor_(eax, eax);
    as.bts(rax, kLiveLanes);
    as.dec(eax);
    as.kmovb(kLiveMask, eax);
  }

  void finish(const Ymm& value) {
    as.vmovaps(value, at_column(kAccumulators));
    if (geometry.loop.has_fp8_as_f32) as.vorps(value, value, at_column(frame.nans));
    if (const int loss = sums_loss(geometry); loss != 0) {
      as.vmulps(value, value, as.splat(power_of_two(loss)));
    }
    as.vmulps(value, value, at_column(alphas_));
    if (spec_.bias) as.vaddps(value, value, at_column(biases_));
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
  RegExp alphas_;  ///< f32 for each column of the block, as are the biases.
  RegExp biases_;
  RegExp narrowed_;
};

}  // namespace

void emit_epilogue(const StageContext& context, const RowBlock& rows) {
  EpilogueEmitter(context).emit(rows);
}

}  // namespace blockjit::x86
