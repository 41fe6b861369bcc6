#include "codegen/x86/assembler.hpp"

#include <fmt/format.h>

#include <bit>
#include <ranges>

namespace blockjit::x86 {
namespace {

constexpr std::size_t kMaxCodeBytes = std::size_t{512} << 10;
/// `Executor` promises 64 KiB.
constexpr int kMostFrameBytes = 63 << 10;
constexpr int kPageBytes = 4096;
constexpr std::uint32_t kDefaultMxcsr = 0x1F80;

}  // namespace

Assembler::Assembler(Isa isa) : CodeGenerator(kMaxCodeBytes, Xbyak::DontSetProtectRWE), isa_(isa) {
  setDefaultJmpNEAR(true);
}

Vector Assembler::vector(int index) const {
  if (index >= registers()) throw Xbyak::Error(Xbyak::ERR_BAD_SIZE_OF_REGISTER);
  return Vector(index, isa_.has_avx512 ? Operand::ZMM : Operand::YMM,
                8 * kFloatBytes * isa_.lanes());
}

void Assembler::stage(const std::string& symbol, const Emit& body) {
  align(kLineBytes);
  const std::size_t start = getSize();
  const std::array saved{rbx, r12, r13, r14, r15};
  push(rbp);
  mov(rbp, rsp);
  for (const Reg64& reg : saved) push(reg);
  mov(rbx, rdi);

  // The frame's size is known only after the body, so this immediate is patched. The stack is
  // entered a page at a time: a frame that does not fit then faults on the guard page, and never
  // lands in the memory beyond it.
  mov(ecx, kPageBytes);
  const std::size_t frame_size_at = getSize() - sizeof(std::uint32_t);
  mov(rax, rsp);
  sub(rax, rcx);
  and_(rax, -kLineBytes);
  Label probe;
  Label probed;
  L(probe);
  sub(rsp, kPageBytes);
  cmp(rsp, rax);
  jbe(probed);
  test(ptr[rsp], eax);
  jmp(probe);
  L(probed);
  mov(rsp, rax);

  frame_bytes_ = 0;
  const RegExp caller_mxcsr = stack(kLineBytes);
  vstmxcsr(ptr[caller_mxcsr]);
  vldmxcsr(splat(kDefaultMxcsr));
  body();
  vldmxcsr(ptr[caller_mxcsr]);
  if (frame_bytes_ > kMostFrameBytes) throw Xbyak::Error(Xbyak::ERR_CODE_IS_TOO_BIG);
  rewrite(frame_size_at, frame_bytes_, sizeof(std::uint32_t));

  vzeroupper();
  lea(rsp, ptr[rbp - saved.size() * sizeof(std::uint64_t)]);
  for (auto reg = saved.rbegin(); reg != saved.rend(); ++reg) pop(*reg);
  pop(rbp);
  ret();
  symbols_.push_back({.name = symbol, .offset = start, .size = getSize() - start});
}

Binary Assembler::finish() {
  align(kLineBytes);
  for (auto& [bytes, label] : constants_) {
    L(label);
    db(bytes.data(), isa_.has_avx512 ? bytes.size() : kYmmBytes);
  }
  ready();
  return {.compiler = compiler_name(),
          .symbols = symbols_,
          .code = std::string(getCode<const char*>(), getSize())};
}

RegExp Assembler::stack(int bytes) {
  const auto offset =
      static_cast<int>(round_up(frame_bytes_, bytes < kYmmBytes ? kPointerBytes : kLineBytes));
  frame_bytes_ = offset + bytes;
  return rsp + offset;
}

Argument Assembler::argument(std::size_t offset) {
  return {.data = field(offset + offsetof(RawMatrix, data)),
          .row_stride = field(offset + offsetof(RawMatrix, row_stride)),
          .col_stride = field(offset + offsetof(RawMatrix, col_stride))};
}

Address Assembler::constant(const Bytes& bytes) { return ptr[rip + constants_[bytes]]; }

Address Assembler::constant(const Lanes& lanes) {
  return constant(std::bit_cast<Bytes>(std::array{lanes, lanes}));
}

Address Assembler::splat(std::uint32_t lane) {
  Lanes lanes{};
  lanes.fill(lane);
  return constant(lanes);
}

void Assembler::loop(const Operand& counter, int step, std::int64_t limit, const Emit& body) {
  Label top;
  L(top);
  body();
  add(counter, step);
  cmp(counter, static_cast<std::uint32_t>(limit));
  jl(top);
}

void Assembler::loop(const Operand& counter, int step, const Operand& limit, const Emit& body) {
  Label top;
  L(top);
  body();
  add(counter, step);
  const bool both_in_memory = counter.isMEM() && limit.isMEM();
  if (both_in_memory) mov(rax, limit);
  cmp(counter, both_in_memory ? rax : limit);
  jl(top);
}

void Assembler::zero(const Xmm& vector) {
  if (vector.isZMM()) {
    vpxord(vector, vector, vector);
  } else {
    vpxor(vector, vector, vector);
  }
}

void Assembler::and_bits(const Vector& result, const Vector& first, const Operand& second) {
  if (result.isZMM()) {
    vpandd(result, first, second);
  } else {
    vpand(result, first, second);
  }
}

void Assembler::or_bits(const Vector& result, const Vector& first, const Operand& second) {
  if (result.isZMM()) {
    vpord(result, first, second);
  } else {
    vpor(result, first, second);
  }
}

void Assembler::zero_stack(const RegExp& start, int bytes) {
  constexpr int kUnrolledBytes = 8 * kYmmBytes;
  const int looped = bytes > kUnrolledBytes ? bytes - bytes % kUnrolledBytes : 0;
  zero(ymm0);
  if (looped != 0) {
    count(rax, kUnrolledBytes, looped, [&] {
      for (int offset = 0; offset < kUnrolledBytes; offset += isa_.vector_bytes())
        vmovups(ptr[start + rax + offset], vector(0));
    });
  }
  for (int offset = looped; offset < bytes; offset += kYmmBytes) vmovups(ptr[start + offset], ymm0);
}

void Assembler::clamp(const Reg64& value, std::int64_t most) {
  Label within;
  cmp(value, static_cast<std::uint32_t>(most));
  jle(within);
  mov(value, most);
  L(within);
}

void Assembler::divide_rax(std::int64_t divisor) {
  const auto wide = static_cast<std::uint64_t>(divisor);
  if (divisor > kMaxRows) {
    xor_(eax, eax);
  } else if (!std::has_single_bit(wide)) {
    xor_(edx, edx);
    mov(ecx, wide);
    div(ecx);
  } else if (divisor > 1) {
    shr(rax, std::countr_zero(wide));
  }
}

std::string compiler_name() {
  constexpr int kVersion = Xbyak::VERSION;
  return fmt::format("xbyak {:x}.{:02x}", kVersion >> 12, (kVersion >> 4) & 0xFF);
}

}  // namespace blockjit::x86
