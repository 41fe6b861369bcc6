#pragma once

#include <optional>
#include <string>

#include <blockjit/executor.hpp>
#include <blockjit/target.hpp>

#include "tests/emulator/bochs.hpp"

namespace blockjit::test {

/// That of BLOCKJIT_CPU_TARGET. The default is amx.
Target emulated_target();
/// Whether BLOCKJIT_TEST_VNNI asks for a chip that has VNNI, though its target does not.
bool emulates_vnni();

/// Runs stages on an emulated CPU, where they lie. The guest gets this process's pages at their own
/// addresses as it touches them, so it runs the very code that was loaded, and guard pages hold.
/// What it changed is copied back at the end.
class Guest final : public Executor {
 public:
  /// On the oldest CPU that has the target, and with `adds_vnni` that has VNNI besides.
  explicit Guest(Target target, bool adds_vnni = false);
  ~Guest() override;

  /// Of those that live, the one that was made last. Every kernel of this program runs on it.
  static Guest& newest();

  /// Throws `std::runtime_error` if a task faults, or leaves AMX's tiles in use.
  void parallel_for(std::int64_t count, Task task) override;

 private:
  static inline Guest* newest_ = nullptr;

  std::string cpu_;
  Guest* older_;
  std::optional<Bochs> bochs_;  ///< Booted at first use, and again after a fault.
};

}  // namespace blockjit::test
