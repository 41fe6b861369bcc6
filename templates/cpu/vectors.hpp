// Vectors, by Clang's extensions, and the order of their lanes.
//
// `Floats` and `Words` hold their elements *deinterleaved*: each run of 16 has its 8 even elements
// first, and then its 8 odd ones. Two neighbours of a narrow type then sit in the same lane of two
// registers, so widening and narrowing take a shift and a mask, and no shuffle. Narrower vectors,
// and everything in a tensor, are in the ordinary order.
#pragma once

#include "templates/common/float_bits.hpp"
#include "templates/cpu/constants.hpp"

namespace blockjit::cpu {

using namespace common;  // NOLINT(google-build-using-namespace): these are one set of templates.

using Floats = Vector<float, kVectorLength>;
using Words = Vector<u32, kVectorLength>;
using Halves = Vector<u16, kVectorLength>;
using Bytes = Vector<u8, kVectorLength>;
/// Half of a vector: its even elements, or its odd ones.
template <typename T>
using HalfVector = Vector<T, kVectorLength / 2>;

template <typename T, int kAlignment>
struct [[gnu::packed, gnu::aligned(kAlignment)]] InMemory {
  T value;
};

/// The alignment of every buffer of ours. SSE2 needs it to use memory as an operand.
constexpr int kAligned = 16;

template <typename T, int kAlignment = 1>
T load(const void* from) {
  return static_cast<const InMemory<T, kAlignment>*>(from)->value;
}

template <int kAlignment = 1, typename T>
void store(void* to, T value) {
  static_cast<InMemory<T, kAlignment>*>(to)->value = value;
}

/// The same bits as another type.
template <typename To, typename From>
To reinterpret(From from) {
  return __builtin_bit_cast(To, from);
}

/// The same values, with each lane converted as a scalar would be.
template <typename To, typename From, int kLanes>
Vector<To, kLanes> convert(Vector<From, kLanes> from) {
  return __builtin_convertvector(from, Vector<To, kLanes>);
}

template <typename T, T... kValues>
struct Sequence {};
template <int kCount>
using Indices = __make_integer_seq<Sequence, int, kCount>;

/// Calls `body(0)` to `body(kCount - 1)` with no loop, so that arrays that it indexes stay in
/// registers.
template <int kCount, typename Body>
void unrolled(const Body& body) {
  [&]<int... kIndex>(Sequence<int, kIndex...>) { (body(kIndex), ...); }(Indices<kCount>());
}

/// A vector whose lane i is lane `kSource(i)` of `first` followed by `second`.
template <int kLanes, auto kSource, typename T, int kInputLanes>
Vector<T, kLanes> shuffle(Vector<T, kInputLanes> first, Vector<T, kInputLanes> second = {}) {
  return [&]<int... kLane>(Sequence<int, kLane...>) -> Vector<T, kLanes> {
    return __builtin_shufflevector(first, second, kSource(kLane)...);
  }(Indices<kLanes>());
}

template <typename T, int kLanes>
Vector<T, kLanes / 2> lower_half(Vector<T, kLanes> whole) {
  return shuffle<kLanes / 2, [](int lane) { return lane; }>(whole);
}

template <typename T, int kLanes>
Vector<T, kLanes / 2> upper_half(Vector<T, kLanes> whole) {
  return shuffle<kLanes / 2, [](int lane) { return kLanes / 2 + lane; }>(whole);
}

/// a * b + c, with one rounding where the target has an instruction for that.
template <typename T>
T multiply_add(T a, T b, T c) {
#pragma clang fp contract(on)
  return a * b + c;
}

template <typename T>
Vector<T, kVectorLength> deinterleave(Vector<T, kVectorLength> in_order) {
  constexpr auto kElementOf = [](int lane) { return lane / 16 * 16 + lane % 8 * 2 + lane / 8 % 2; };
  return shuffle<kVectorLength, kElementOf>(in_order);
}

template <typename T>
Vector<T, kVectorLength> interleave(Vector<T, kVectorLength> deinterleaved) {
  constexpr auto kLaneOf = [](int i) { return i / 16 * 16 + i % 2 * 8 + i % 16 / 2; };
  return shuffle<kVectorLength, kLaneOf>(deinterleaved);
}

// With 8 lanes in a register or fewer, the next three only rename registers.

inline Floats join(HalfVector<float> even, HalfVector<float> odd) {
  constexpr auto kSource = [](int lane) { return lane / 8 % 2 * 16 + lane / 16 * 8 + lane % 8; };
  return shuffle<kVectorLength, kSource>(even, odd);
}

inline HalfVector<u32> even_elements(Words words) {
  return shuffle<kVectorLength / 2, [](int i) { return i / 8 * 16 + i % 8; }>(words);
}

inline HalfVector<u32> odd_elements(Words words) {
  return shuffle<kVectorLength / 2, [](int i) { return i / 8 * 16 + 8 + i % 8; }>(words);
}

/// The low 16 bits of each element, in the ordinary order.
inline Halves low_halves(Words words) {
  return reinterpret<Halves>((even_elements(words) & 0xFFFF) | odd_elements(words) << 16);
}

inline Halves high_halves(Words words) {
  return reinterpret<Halves>(even_elements(words) >> 16 | (odd_elements(words) & 0xFFFF0000));
}

}  // namespace blockjit::cpu
