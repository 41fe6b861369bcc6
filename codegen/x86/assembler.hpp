#pragma once

#include <xbyak/xbyak.h>

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "codegen/plan.hpp"
#include "codegen/x86/isa.hpp"
#include "templates/common/gemm_block.hpp"

namespace blockjit::x86 {

using common::GemmBlock;
using Xbyak::Address;
using Xbyak::Label;
using Xbyak::Operand;
using Xbyak::Reg64;
using Xbyak::RegExp;
using Xbyak::Xmm;
using Xbyak::Ymm;
// The register names and the address frames: rax, ymm0, ptr, qword and so on.
using namespace Xbyak::util;  // NOLINT(google-build-using-namespace)

using Emit = std::function<void()>;
using Lanes = std::array<std::uint32_t, 8>;
using Bytes = std::array<std::uint8_t, 64>;
/// A ymm or a zmm register. xbyak keeps the width in the value, so it survives the copy.
using Vector = Ymm;

/// Where a tensor of the argument block keeps its pointer and its strides.
struct Argument {
  Address data;
  Address row_stride;
  Address col_stride;
};

/// xbyak, plus what every stage needs: a frame, constants and loops.
///
/// In a stage, rbx points at the argument block and rbp at the caller's frame. Every other
/// register is free.
class Assembler : public Xbyak::CodeGenerator {
 public:
  explicit Assembler(Isa isa);

  /// A register of the widest kind.
  [[nodiscard]] Vector vector(int index) const;
  [[nodiscard]] int registers() const { return isa_.registers(); }

  /// Emits a `StageFunction`. `body` starts with the task number in rsi. It runs with rounding to
  /// nearest, subnormals honoured and exceptions masked, and the caller's MXCSR is then restored.
  void stage(const std::string& symbol, const Emit& body);

  /// The stages emitted so far, followed by their constants.
  Binary finish();

  /// Space in the current stage's frame. From a vector's size up, it starts on a cache line.
  RegExp stack(int bytes);
  Address variable() { return qword[stack(8)]; }

  static Address field(std::size_t offset) { return x86::qword[x86::rbx + offset]; }
  static Argument argument(std::size_t offset);

  /// A constant vector, stored after the code and addressed relative to rip. For a zmm, the 8
  /// `lanes` are repeated in both halves.
  Address constant(const Lanes& lanes);
  Address constant(const Bytes& bytes);
  Address splat(std::uint32_t lane);

  /// do { body; counter += step; } while (counter < limit). If both the counter and the limit are
  /// in memory, it clobbers rax.
  void loop(const Operand& counter, int step, std::int64_t limit, const Emit& body);
  void loop(const Operand& counter, int step, const Operand& limit, const Emit& body);

  /// The same, with the counter starting at 0.
  template <typename Limit>
  void count(const Operand& counter, int step, const Limit& limit, const Emit& body) {
    mov(counter, 0);
    loop(counter, step, limit, body);
  }

  // For either width of vector. AVX-512 has other instructions for these than AVX2.
  void zero(const Xmm& vector);
  void and_bits(const Vector& result, const Vector& first, const Operand& second);
  void or_bits(const Vector& result, const Vector& first, const Operand& second);

  /// Clobbers rax and ymm0.
  void zero_stack(const RegExp& start, int bytes);
  /// value = min(value, most).
  void clamp(const Reg64& value, std::int64_t most);
  /// rax = rax / divisor, for rax below 2^32. Clobbers rcx and rdx.
  void divide_rax(std::int64_t divisor);

 private:
  Isa isa_;
  int frame_bytes_ = 0;
  std::map<Bytes, Label> constants_;
  std::vector<Binary::Symbol> symbols_;
};

/// "xbyak" and its version.
std::string compiler_name();

}  // namespace blockjit::x86
