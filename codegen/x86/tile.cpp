#include "codegen/x86/tile.hpp"

namespace blockjit::x86 {
namespace {

constexpr int kVectorRegisters = 16;
constexpr int kQuadVectors = PackedLayout::kQuadCodes;
/// With more rows than this, the activations of a pair no longer fit beside the sums.
constexpr int kMostRowsForPairs = 2;

// One pass reads a cache line from each strip.
int loop_step(const Geometry& geometry) {
  if (!geometry.lanes_along_k()) return kLineBytes / PackedLayout::kStripRows;
  return std::gcd(std::gcd(geometry.chunk(), geometry.padded_k()), kLineBytes);
}

}  // namespace

TileEmitter::TileEmitter(const StageContext& context, WeightSource& source)
    : StageContext(context),
      source_(source),
      decoder_(make_decoder(as, geometry)),
      rows_(geometry.tiling.rows),
      strips_(geometry.strips()),
      sets_(rows_ * strips_ <= kLanes / 2 ? 2 : 1),
      sum_count_(rows_ * strips_ * sets_),
      step_(loop_step(geometry)),
      decoded_(
          as.stack(geometry.reuses_decoded() ? geometry.chunk() * strips_ * kVectorBytes : 0)) {}

void TileEmitter::emit(const Address& records, const Address& bytes) {
  if (!geometry.reuses_decoded()) {
    decoding_tile(records);
    add_scaled_sums(records, at_panel(frame.totals, geometry.total_bytes(), rax));
    return;
  }
  const Address tile_records = as.variable();
  const Address records_end = as.variable();
  const Address totals = as.variable();
  as.mov(rax, records);
  as.mov(tile_records, rax);
  as.add(rax, bytes);
  as.mov(records_end, rax);
  as.lea(rax, ptr[at_panel(frame.totals, geometry.total_bytes(), rax)]);
  as.mov(totals, rax);

  Label next;
  Label multiplied;
  decoding_tile(tile_records);
  as.jmp(multiplied);
  as.L(next);
  decoded_tile(tile_records);
  as.L(multiplied);
  as.mov(rax, totals);
  add_scaled_sums(tile_records, rax);
  as.add(totals, rows_ * geometry.row_total_bytes());
  as.add(kActivations, rows_ * geometry.record_bytes());
  as.mov(tile_records, kActivations);
  as.cmp(kActivations, records_end);
  as.jb(next);
}

void TileEmitter::decoding_tile(const Address& records) {
  const bool pairs = rows_ <= kMostRowsForPairs;
  const int working = pairs ? 3 + 2 * rows_ : strips_ + 1;
  const bool has_spare = sum_count_ + working < kVectorRegisters;
  const int quads = step_ / (geometry.lanes_along_k() ? kVectorBytes : kQuadVectors);

  source_.begin_chunk();
  decoder_->begin(has_spare ? std::optional(spare(working)) : std::nullopt);
  along_k(records, [&] {
    source_.step(step_, {spare(0), spare(1)});
    for (int index = 0; index < quads; ++index) {
      for (int j = 0; j < (pairs ? 2 : kQuadVectors); ++j) {
        if (pairs) {
          multiply_pairs(index, j);
          continue;
        }
        const int k = index * kQuadVectors + j;
        for (int strip = 0; strip < strips_; ++strip) {
          decoder_->single(spare(strip), source_.quad(strip, index), j, strip);
          if (geometry.reuses_decoded()) as.vmovaps(decoded(k, strip), spare(strip));
        }
        multiply_row(k);
      }
    }
  });
}

void TileEmitter::decoded_tile(const Address& records) {
  const int tile_bytes = rows_ * geometry.record_bytes();
  const int step_bytes = rows_ * step_ * kFloatBytes;
  as.mov(kPrefetch, records);
  along_k(records, [&] {
    for (int line = 0; line < step_bytes; line += kLineBytes) {
      as.prefetcht0(ptr[kPrefetch + tile_bytes + line]);
    }
    as.add(kPrefetch, step_bytes);
    for (int k = 0; k < step_; ++k) {
      for (int strip = 0; strip < strips_; ++strip) as.vmovaps(spare(strip), decoded(k, strip));
      multiply_row(k);
    }
  });
}

void TileEmitter::along_k(const Address& records, const Emit& body) {
  zero_sums();
  as.mov(kActivations, records);
  as.mov(kIndex, frame.k);
  as.mov(kIndexEnd, frame.k_end);
  if (geometry.reuses_decoded()) as.lea(kDecoded, ptr[decoded_]);
  as.loop(kIndex, step_, kIndexEnd, [&] {
    body();
    as.add(kActivations, step_ * kFloatBytes);
    if (geometry.reuses_decoded()) as.add(kDecoded, step_ * strips_ * kVectorBytes);
  });
}

// Holds the activations for vectors j and j + 2 of a quad, and passes each strip over them.
void TileEmitter::multiply_pairs(int index, int j) {
  const std::array weights{spare(0), spare(1)};
  const Ymm selector = spare(2);
  const auto activation = [&](int row, int half) { return spare(3 + 2 * row + half); };
  as.vmovdqa(selector, decoder_->pair_selector(j));
  for (int row = 0; row < rows_; ++row) {
    for (const int half : {0, 1}) load_activation(activation(row, half), row, index, j + 2 * half);
  }
  for (int strip = 0; strip < strips_; ++strip) {
    decoder_->pair(weights[0], weights[1], source_.quad(strip, index), selector);
    for (const int half : {1, 0}) {
      for (int row = 0; row < rows_; ++row) {
        as.vfmadd231ps(sum(row, strip, half % sets_), weights[half], activation(row, half));
      }
    }
  }
}

// The weights for one k are in the first spare registers. Passes each row over them.
void TileEmitter::multiply_row(int k) {
  const Ymm activation = spare(strips_);
  for (int row = 0; row < rows_; ++row) {
    load_activation(activation, row, k / kQuadVectors, k % kQuadVectors);
    for (int strip = 0; strip < strips_; ++strip) {
      as.vfmadd231ps(sum(row, strip), spare(strip), activation);
    }
  }
}

void TileEmitter::load_activation(const Ymm& value, int row, int index, int j) {
  const int width = geometry.lanes_along_k() ? kVectorBytes : kFloatBytes;
  const int offset = row * geometry.record_bytes() + (index * kQuadVectors + j) * width;
  if (geometry.lanes_along_k()) {
    as.vmovaps(value, ptr[kActivations + offset]);
  } else {
    as.vbroadcastss(value, ptr[kActivations + offset]);
  }
}

void TileEmitter::zero_sums() {
  for (int index = 0; index < sum_count_; ++index) as.zero(Ymm(index));
}

// totals += sums * weight scale * activation scale. Leaves the tile's first record in
// `kActivations`.
void TileEmitter::add_scaled_sums(const Address& records, const RegExp& totals) {
  const Ymm row_scale = spare(0);
  const Ymm one_col_scale = spare(1);
  const Ymm both_scales = spare(2);
  as.mov(kActivations, records);
  const RegExp scales = at_panel(frame.scales, kFloatBytes, kIndex);
  for (int row = 0; row < rows_; ++row) {
    const int scale_offset = row * geometry.record_bytes() + geometry.record_scale_offset();
    as.vmovaps(row_scale, ptr[kActivations + scale_offset]);
    for (int strip = 0; strip < strips_; ++strip) {
      const bool one_col = geometry.lanes_along_k();
      const bool new_scale = strip == 0 || !one_col || !geometry.vectors_share_a_scale();
      const Address stored = ptr[scales + strip * (one_col ? kFloatBytes : kVectorBytes)];
      if (one_col && new_scale) as.vbroadcastss(one_col_scale, stored);
      const Operand& col_scale = one_col ? static_cast<const Operand&>(one_col_scale) : stored;

      const Ymm sums = sum(row, strip);
      const Address total = ptr[totals + row * geometry.row_total_bytes() + strip * kVectorBytes];
      if (sets_ == 2) as.vaddps(sums, sums, sum(row, strip, 1));
      if (geometry.spec.a.scaled()) {
        // Either scale may be extreme while their product is not.
        if (new_scale) as.vmulps(both_scales, row_scale, col_scale);
        as.vfmadd213ps(sums, both_scales, total);
      } else {
        // The row's scale is our own and at least 1, so in this order nothing overflows early.
        as.vmulps(sums, sums, col_scale);
        as.vfmadd213ps(sums, row_scale, total);
      }
      as.vmovaps(total, sums);
    }
  }
}

Ymm TileEmitter::sum(int row, int strip, int set) const {
  return Ymm((set * rows_ + row) * strips_ + strip);
}

Address TileEmitter::decoded(int k, int strip) const {
  const int offset = (k * strips_ + strip) * kVectorBytes;
  return ptr[kDecoded + offset];
}

}  // namespace blockjit::x86
