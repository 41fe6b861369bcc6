#pragma once

#include <cstdint>

#include <blockjit/format.hpp>

/// The definitions in docs/formats.md as plain scalar code, for tests and for checking a benchmark.
/// It shares no arithmetic with the generators, and the library never runs it.
namespace blockjit::reference {

/// The value of an element's bits.
double decode(DType type, std::uint32_t bits);

/// The bits of the nearest value, ties to even. Codes saturate, and the plain types
/// overflow to infinity. E8M0 rounds down.
std::uint32_t encode(DType type, double value);

/// The element at `index`, in elements from `data`.
std::uint32_t load_bits(DType type, const void* data, std::int64_t index);
void store_bits(DType type, void* data, std::int64_t index, std::uint32_t bits);

}  // namespace blockjit::reference
