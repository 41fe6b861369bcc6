#pragma once

#include <cuda.h>

#include <cstdint>
#include <sstream>
#include <string>

namespace cuda_sim {

// Thrown inside the simulator. The entry points print the message and return the code.
struct Error {
  CUresult code;
  std::string message;
};

struct Hex {
  uint64_t value;
  friend std::ostream& operator<<(std::ostream& out, Hex hex) {
    return out << "0x" << std::hex << hex.value << std::dec;
  }
};

template <class... Parts>
std::string join(const Parts&... parts) {
  std::ostringstream text;
  ((text << parts), ...);
  return text.str();
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(CUresult code, const Parts&... parts) {
  throw Error{code, join(parts...)};
}

}  // namespace cuda_sim
