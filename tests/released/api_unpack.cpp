// A user's program, which unpacks weights. Never edit it: see README.md.

#include <array>
#include <cstdint>

#include <blockjit/blockjit.hpp>

namespace bj = blockjit;

int main() try {
  const bj::Runtime runtime;
  const std::array<std::uint8_t, 6> codes{1, 2, 3, 4, 5, 6};
  std::array<std::uint8_t, 6> back{};
  runtime.unpack(runtime.pack({codes.data(), bj::e4m3, {2, 3}}), {back.data(), bj::e4m3, {2, 3}});
  return back == codes ? 0 : 1;
} catch (...) {
  return 1;
}
