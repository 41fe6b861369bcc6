#include "codegen/x86/segment_sums.hpp"

namespace blockjit::x86 {
namespace {

constexpr Reg64 kBlock = r8;  // Its part of the scratch, which starts with its count.
constexpr Reg64 kRecord = r9;
constexpr Reg64 kSegment = r10;
// These are also used between segments, where r8 to r15 still belong to the `WeightSource`.
constexpr Reg64 kRecordRow = rdx;
constexpr Reg64 kRow = rsi;
constexpr Reg64 kRowOffset = rdi;

void find_first_block(Assembler& as, const Geometry& geometry) {
  as.mov(kBlock, geometry.split_k.start);
  as.add(kBlock, Assembler::field(offsetof(GemmBlock, pass.scratch)));
}

}  // namespace

void SegmentSums::add_own(const Emit& segment) {
  if (!geometry.adds_segments()) {
    segment();
    return;
  }
  zero_totals();
  Label next;
  as.L(next);
  segment();
  each_vector(frame.totals, [&](const Address& totals, int col) {
    add(totals, ptr[frame.accumulators + kRowOffset + col]);
  });
  as.cmp(frame.start, geometry.weight_row.bytes);
  as.jl(next);
}

void SegmentSums::add_shared(const Label& not_last) {
  const SplitKLayout& layout = geometry.split_k;
  const int row_bytes = geometry.map.block_cols * kFloatBytes;
  const auto each_nan_summary = [&](const auto& body) {
    for (int col = 0; geometry.loop.has_fp8_as_f32 && col < row_bytes; col += step())
      body(ptr[frame.nans + col], ptr[kRecord + col]);
    as.lea(kRecordRow, ptr[kRecord + row_bytes]);
  };
  find_first_block(as, geometry);
  as.mov(rax, frame.first_col);
  as.divide_rax(geometry.map.block_cols);
  as.imul(rax, rax, layout.block_bytes);
  as.add(kBlock, rax);
  as.mov(rax, frame.task_start);
  as.divide_rax(geometry.segment_bytes());
  as.imul(rax, rax, layout.record_bytes);
  as.lea(kRecord, ptr[kBlock + rax + kLineBytes]);

  const auto copy = [&](const Address& from, const Address& to) {
    as.vmovups(temp_, from);
    as.vmovups(to, temp_);
  };
  each_nan_summary(copy);
  each_vector(frame.accumulators,
              [&](const Address& sums, int col) { copy(sums, ptr[kRecordRow + col]); });

  // A locked instruction also orders the stores before it, and the loads after it.
  as.mov(eax, 1);
  as.lock();
  as.xadd(ptr[kBlock], eax);
  as.cmp(eax, geometry.map.segments - 1);
  as.jne(not_last);

  zero_totals();
  as.lea(kRecord, ptr[kBlock + kLineBytes]);
  as.count(kSegment, 1, geometry.map.segments, [&] {
    each_nan_summary([&](const Address& own, const Address& recorded) {
      as.vmovups(temp_, own);
      as.vpmaxub(temp_, temp_, recorded);
      as.vmovups(own, temp_);
    });
    each_vector(frame.totals,
                [&](const Address& totals, int col) { add(totals, ptr[kRecordRow + col]); });
    as.add(kRecord, layout.record_bytes);
  });
}

void SegmentSums::zero_totals() {
  as.zero(temp_);
  each_vector(frame.totals, [&](const Address& totals, int /*col*/) { as.vmovups(totals, temp_); });
}

void SegmentSums::add(const Address& totals, const Address& sums) {
  as.vmovups(temp_, totals);
  as.vaddps(temp_, temp_, sums);
  as.vmovups(totals, temp_);
}

// For each vector of each row that exists. `col` counts bytes. `kRowOffset` is the row's place
// in the frame's arrays, and `kRecordRow` moves down a record in step with it.
void SegmentSums::each_vector(const RegExp& sums,
                              const std::function<void(const Address&, int col)>& body) {
  const int row_bytes = geometry.map.block_cols * kFloatBytes;
  as.xor_(kRowOffset, kRowOffset);
  as.count(kRow, 1, rows_.rows, [&] {
    for (int col = 0; col < row_bytes; col += step()) body(ptr[sums + kRowOffset + col], col);
    as.add(kRowOffset, geometry.accumulators.row_bytes);
    as.add(kRecordRow, row_bytes);
  });
}

void emit_clear_counts(Assembler& as, const Geometry& geometry) {
  find_first_block(as, geometry);
  as.count(rax, 1, geometry.split_k.blocks, [&] {
    as.mov(dword[kBlock], 0);
    as.add(kBlock, geometry.split_k.block_bytes);
  });
}

}  // namespace blockjit::x86
