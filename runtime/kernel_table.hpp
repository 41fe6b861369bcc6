#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>

#include "runtime/kernel_state.hpp"

namespace blockjit {

/// Forgets a map's expired entries, each time that its size has doubled.
template <typename Map>
void sweep(Map& weak_entries, std::size_t& next_sweep) {
  constexpr std::size_t kLeast = 1024;
  if (weak_entries.size() < std::max(next_sweep, kLeast)) return;
  std::erase_if(weak_entries, [](const auto& entry) { return entry.second.expired(); });
  next_sweep = 2 * weak_entries.size();
}

/// The kernels that a runtime has handed out, by their specs as they were written. Safe on many
/// threads.
///
/// It holds them weakly, so that releasing a handle frees its code. But a program that asks again
/// for a spec that it released may be asking at every call, so the latest of those are kept.
class KernelTable {
 public:
  using State = std::shared_ptr<const Kernel::State>;

  /// Null if the kernel is not alive. It allocates nothing.
  template <typename Fields>
  State find(const Fields& spec) const {
    const std::shared_lock lock(mutex_);
    const auto found = kernels_.find(spec);
    return found == kernels_.end() ? nullptr : found->second.lock();
  }

  /// Returns `state`, or the one that another thread added first.
  State add(const AnySpec& spec, State state) {
    const std::scoped_lock lock(mutex_);
    const auto [entry, is_new] = kernels_.try_emplace(spec, state);
    if (!is_new) {
      if (State alive = entry->second.lock()) return alive;
      entry->second = state;
      kept_.push_back(state);
      if (kept_.size() > kMostKept) kept_.pop_front();
    }
    sweep(kernels_, next_sweep_);
    return state;
  }

 private:
  static constexpr std::size_t kMostKept = 256;

  // Only the fields that vary among a model's layers. Equality settles the rest.
  struct Hash {
    using is_transparent = void;

    template <typename Fields>
    std::size_t operator()(const Fields& spec) const {
      std::size_t hash = 0;
      const auto mix = [&](auto... fields) {
        ((hash = (hash ^ static_cast<std::size_t>(fields)) * 0x9E3779B97F4A7C15U), ...);
      };
      mix(spec.k, spec.m.min, spec.m.max);
      if constexpr (std::is_same_v<Fields, GemmSpec>) {
        mix(spec.n, spec.a.block_cols(), spec.b.block_rows(), spec.b.block_cols());
      }
      return hash;
    }
    std::size_t operator()(const AnySpec& spec) const { return std::visit(*this, spec); }
  };

  struct Equal {
    using is_transparent = void;

    template <typename Fields>
    bool operator()(const Fields& wanted, const AnySpec& held) const {
      return std::holds_alternative<Fields>(held) && std::get<Fields>(held) == wanted;
    }
    template <typename Fields>
    bool operator()(const AnySpec& held, const Fields& wanted) const {
      return (*this)(wanted, held);
    }
    bool operator()(const AnySpec& first, const AnySpec& second) const { return first == second; }
  };

  mutable std::shared_mutex mutex_;
  std::unordered_map<AnySpec, std::weak_ptr<const Kernel::State>, Hash, Equal> kernels_;
  std::size_t next_sweep_ = 0;
  std::deque<State> kept_;
};

}  // namespace blockjit
