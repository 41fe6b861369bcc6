#include "codegen/x86/scale_groups.hpp"

#include <span>

#include "codegen/x86/elements.hpp"

namespace blockjit::x86 {
namespace {

constexpr int kGroup = 4;
constexpr Reg64 kCol = rsi;

// ymm0 and ymm1 are temporaries, and the groups follow them.
Ymm group_register(int group) { return Ymm(2 + group); }
constexpr std::array kSelectors{ymm10, ymm11};
constexpr Ymm kHighWords = ymm12;
constexpr Ymm kLeastScale = ymm13;  // For E8M0.
constexpr Ymm kRebias = ymm13;      // For E4M3, as are the next two.
constexpr Ymm kEights = ymm14;
constexpr Ymm kNormalizers = ymm15;

}  // namespace

void ScaleGroups::load_chunk(const Label& has_nan) {
  const auto count = static_cast<int>(kChunk / (kGroup * geometry.spec.b.block_cols()));
  each_eight_columns(has_nan, [&] {
    gather(count);
    std::vector groups{group_register(0), group_register(1)};
    groups.resize(count);
    return groups;
  });
}

void ScaleGroups::load_window(const Label& has_nan) {
  each_eight_columns(has_nan, [&] {
    std::array<Ymm, 4> rows;
    for (int lane = 0; lane < 4; ++lane) {
      const Ymm both = rows.at(lane) = group_register(lane);
      as.vmovdqu(Xmm(both.getIdx()), ptr[row(lane)]);
      as.vinserti128(both, both, ptr[row(lane + 4)], 1);
    }
    const std::array<Ymm, 4> groups = transpose_halves(as, rows, group_register(4));
    return std::vector(groups.begin(), groups.end());
  });
}

// `load` gives the columns' groups in order, each in a register.
void ScaleGroups::each_eight_columns(const Label& has_nan,
                                     const std::function<std::vector<Ymm>()>& load) {
  const bool is_e4m3 = geometry.spec.b.scale_type() == e4m3;
  // `vpmaddubsw` by one of these picks a byte of each 16 bits, and shifts it to its place in a
  // bf16. Its multipliers are signed, so for E8M0 it also negates.
  as.vmovaps(kSelectors[0], as.splat(is_e4m3 ? 0x00100010 : 0x00800080));
  as.vmovaps(kSelectors[1], as.splat(is_e4m3 ? 0x10001000 : 0x80008000));
  as.vmovaps(kHighWords, as.splat(0xFFFF0000));
  if (is_e4m3) {
    as.vmovaps(kRebias, as.splat(0x00010001 * (117 << 7)));
    as.vmovaps(kEights, as.splat(0x08080808));
    as.vmovaps(kNormalizers, as.constant(Lanes{0x110E0700, 0x17161514, 0x18, 0, 0x110E0700,
                                               0x17161514, 0x18, 0}));
  } else {
    as.vmovaps(kLeastScale, as.splat(0x00400040));
  }

  const auto blocks = static_cast<int>(geometry.spec.b.block_cols());
  const int group_bytes =
      kGroup * blocks / geometry.loop.weight_scale_run * geometry.scale_entry_bytes();
  as.count(kCol, kYmmLanes, geometry.map.block_cols, [&] {
    const std::vector<Ymm> groups = load();
    Ymm largest = groups.front();
    for (const Ymm& group : std::span(groups).subspan(1)) {
      as.vpmaxub(ymm0, largest, group);
      largest = ymm0;
    }
    as.vpcmpeqb(ymm0, largest, as.splat(is_e4m3 ? 0x7F7F7F7F : 0xFFFFFFFF));
    as.vpmovmskb(ecx, ymm0);
    as.test(ecx, ecx);
    as.jnz(has_nan);
    for (int entry = 0; const Ymm& group : groups) {
      widen(group, frame.scales + kCol * kFloatBytes + entry);
      entry += group_bytes;
    }
  });
}

RegExp ScaleGroups::row(int lane) {
  as.mov(rcx, ptr[first_scales_ + kCol * kPointerBytes + lane * kPointerBytes]);
  return rcx + kOffset;
}

// Gathers one group from each of 8 columns into a register. A broadcast and a blend are cheaper
// than an insert, which needs the shuffle unit.
void ScaleGroups::gather(int groups) {
  const ScaleGrid grid(geometry.spec.b, 1, geometry.spec.k);
  if (groups == 2 && !grid.swizzled()) {
    // Lanes 0, 1, 4 and 5 go to one register and the rest to another, with both their groups.
    const std::array pairs{ymm0, group_register(1)};
    for (int lane = 0; lane < kYmmLanes; ++lane) {
      const Ymm& into = pairs[lane / 2 % 2];
      const int place = lane % 2 + lane / 4 * 2;
      as.vpbroadcastq(place == 0 ? into : ymm1, ptr[row(lane)]);
      if (place != 0) as.vpblendd(into, into, ymm1, 3 << (2 * place));
    }
    as.vshufps(group_register(0), pairs[0], pairs[1], 0x88);
    as.vshufps(group_register(1), pairs[0], pairs[1], 0xDD);
    return;
  }
  const auto apart = static_cast<int>(kGroup * std::max<std::int64_t>(grid.tile_rows, 1));
  for (int group = 0; group < groups; ++group) {
    const Ymm into = group_register(group);
    for (int lane = 0; lane < kYmmLanes; ++lane) {
      as.vpbroadcastd(lane == 0 ? into : ymm1, ptr[row(lane) + group * apart]);
      if (lane != 0) as.vpblendd(into, into, ymm1, 1 << lane);
    }
  }
}

// Either type is exact in bf16, so two scales share a lane until they are stored.
//
// E4M3 is made normal first, so that no denormal arises. Its exponent grows by 3, which adds 24 to
// a normal byte. The subnormals 1 to 7 become 8, 16, 20, 24, 26, 28 and 30, and zero stays. The
// exponent's bias is then 10, which is 117 short of bf16's. NVFP4's scales have no sign.
void ScaleGroups::widen(const Ymm& group, const RegExp& entries) {
  const bool is_e4m3 = geometry.spec.b.scale_type() == e4m3;
  const Ymm pairs = ymm0;
  const Ymm temp = ymm1;
  if (is_e4m3) {
    as.vpminub(temp, group, kEights);
    as.vpshufb(temp, kNormalizers, temp);
    as.vpaddb(group, group, temp);
  }
  for (const int j : {0, 1}) {
    as.vpmaddubsw(pairs, group, kSelectors.at(j));
    if (is_e4m3) {
      as.vpsignw(temp, kRebias, pairs);
      as.vpaddw(pairs, pairs, temp);
    } else {
      as.vpabsw(pairs, pairs);
      as.vpmaxsw(pairs, pairs, kLeastScale);  // Byte 0 is 2^-127, a subnormal.
    }
    as.vpslld(temp, pairs, 16);
    store_block(entries, j, temp);
    as.vpand(pairs, pairs, kHighWords);
    store_block(entries, j + 2, pairs);
  }
}

// A block has several entries if the activations' blocks are narrower.
void ScaleGroups::store_block(const RegExp& entries, int block, const Ymm& scales) {
  const int copies =
      static_cast<int>(geometry.spec.b.block_cols()) / geometry.loop.weight_scale_run;
  for (int copy = 0; copy < copies; ++copy) {
    const int offset = (block * copies + copy) * geometry.scale_entry_bytes();
    as.vmovaps(ptr[entries + offset], scales);
  }
}

}  // namespace blockjit::x86
