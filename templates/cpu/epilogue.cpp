// What follows a GEMM's f32 sums in a composite spec: the gate, and for `experts` the weighted sum
// over each token's experts. Vectors here are in the ordinary order until they are encoded.

#include "templates/common/epilogue_block.hpp"
#include "templates/common/gate.hpp"
#include "templates/cpu/architecture.hpp"
#include "templates/cpu/epilogue_constants.hpp"
#include "templates/cpu/segments.hpp"

namespace blockjit::cpu {

extern "C" const EpilogueConstants constants;

namespace {

static_assert(kSpareFloats >= 2 * kVectorLength);

float* floats_of(const RawMatrix& matrix, Size row) {
  return reinterpret_cast<float*>(matrix.at(row, 0));
}

/// Writes `values(col)` for each vector of a row of `cols`.
template <typename Values>
void write_row(const Encoding& type, const RawMatrix& out, Size row, Size cols,
               const Values& values) {
  Buffer<char, sizeof(Floats)> buffer;
  for (Size col = 0; col < cols; col += kVectorLength) {
    const Segment segment{row, col,
                          piece_length(cols, col, kVectorLength, cols % kVectorLength == 0)};
    encode(type, writable(type, out, segment, buffer.data), deinterleave(values(col)),
           Nans::possible);
    commit(type, out, segment, buffer.data);
  }
}

Floats gated_at(const float* sums, Size col) {
  const GateRule& rule = constants.gate;
  if (!rule.alternates)
    return gated(rule, load<Floats>(sums + col), load<Floats>(sums + constants.gated_cols + col));
  const auto first = load<Floats>(sums + 2 * col);
  const auto second = load<Floats>(sums + 2 * col + kVectorLength);
  return gated(rule, shuffle<kVectorLength, [](int lane) { return 2 * lane; }>(first, second),
               shuffle<kVectorLength, [](int lane) { return 2 * lane + 1; }>(first, second));
}

void add_weighted(float* totals, const float* sums, const Slot& slot) {
  for (Size col = 0; col < constants.hidden; col += kVectorLength) {
    const Floats before =
        slot.previous == Slot::kNoPrevious ? Floats(0) : load<Floats>(totals + col);
    store(totals + col, before + slot.weight * load<Floats>(sums + col));
  }
}

}  // namespace

extern "C" {

/// The output may be the row of sums itself: no column is written before it has been read.
[[gnu::noinline]] void gate_task(const EpilogueBlock& __restrict block, Size task) {
  const float* const sums = floats_of(block.sums, task);
  write_row(constants.gated, block.out, block.pass.row_begin, constants.gated_cols,
            [&](Size col) { return gated_at(sums, col); });
}

/// The task of a token's first slot in this pass adds all of its slots in the pass, in order. So no
/// two tasks share a token, and its sum does not depend on where the passes end.
[[gnu::noinline]] void combine_task(const EpilogueBlock& __restrict block, Size task) {
  const i64 begin = block.pass.row_begin;
  i64 at = begin + static_cast<i64>(task);
  if (block.slots[at].previous >= begin) return;
  const Size token = block.tokens[at];
  float* const totals = floats_of(block.totals, token);
  for (; at < begin + block.pass.rows; at = block.slots[at].next)
    add_weighted(totals, floats_of(block.sums, at - begin), block.slots[at]);
  if (at != Slot::kNoNext) return;
  write_row(constants.out, block.out, token, constants.hidden,
            [&](Size col) { return load<Floats>(totals + col); });
}

void gate(const EpilogueBlock& block, Size task) { in_ieee_mode<gate_task>(block, task); }

void combine(const EpilogueBlock& block, Size task) { in_ieee_mode<combine_task>(block, task); }

}  // extern "C"

}  // namespace blockjit::cpu
