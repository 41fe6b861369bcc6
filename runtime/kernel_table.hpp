#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>

#include "runtime/call/kernel_state.hpp"

namespace blockjit {

/// Forgets a map's expired entries, each time that its size has doubled.
template <typename Map>
void sweep(Map& weak_entries, std::size_t& next_sweep, std::size_t least) {
  if (weak_entries.size() < std::max(next_sweep, least)) return;
  std::erase_if(weak_entries, [](const auto& entry) { return entry.second.expired(); });
  next_sweep = 2 * weak_entries.size();
}

/// The kernels that a runtime has handed out, by their devices and their specs as they were
/// written. Safe on many threads.
///
/// It holds them weakly, so that releasing a handle frees its code. But a program that asks again
/// for a spec that it released may be asking at every call, so the latest of those are kept.
class KernelTable {
 public:
  using State = std::shared_ptr<const Kernel::State>;

  /// Null if the kernel is not alive. It allocates nothing.
  template <typename Fields>
  State find(const Fields& spec, Device device) const {
    const std::shared_lock lock(mutex_);
    const auto found = kernels_.find(std::pair<const Fields&, Device>(spec, device));
    return found == kernels_.end() ? nullptr : found->second.lock();
  }

  /// Returns `state`, or the one that another thread added first.
  State add(const AnySpec& spec, State state) {
    const std::scoped_lock lock(mutex_);
    const auto [entry, is_new] = kernels_.try_emplace(Key(spec, state->device), state);
    if (!is_new) {
      if (State alive = entry->second.lock()) return alive;
      entry->second = state;
      kept_.push_back(state);
      if (kept_.size() > kMostKept) kept_.pop_front();
    }
    sweep(kernels_, next_sweep_, kLeastSwept);
    return state;
  }

  /// So that later requests are planned anew. Handles that exist are untouched.
  void clear() {
    const std::scoped_lock lock(mutex_);
    kernels_.clear();
    kept_.clear();
  }

 private:
  static constexpr std::size_t kMostKept = 256;
  static constexpr std::size_t kLeastSwept = 1024;

  using Key = std::pair<AnySpec, Device>;

  // Only sizes and blocks, which vary among a model's layers. Equality settles the rest.
  struct Hash {
    using is_transparent = void;

    template <typename Fields>
    std::size_t operator()(const std::pair<const Fields&, Device>& key) const {
      const Fields& spec = key.first;
      std::size_t hash = 0;
      const auto mix = [&](auto... fields) {
        ((hash = (hash ^ static_cast<std::size_t>(fields)) * 0x9E3779B97F4A7C15U), ...);
      };
      mix(spec.m.min, spec.m.max, key.second.index());
      each_key<Fields>([&](const auto& one) {
        const auto& value = one.get(spec);
        using Value = std::remove_cvref_t<decltype(value)>;
        if constexpr (std::is_integral_v<Value>) mix(value);
        if constexpr (std::is_same_v<Value, Format>) mix(value.block_rows(), value.block_cols());
      });
      if constexpr (std::is_same_v<Fields, TemplateSpec>) {
        mix(std::hash<std::string>{}(spec.source.hash()));
        for (const Constant& constant : spec.constants) {
          if (const auto* number = std::get_if<std::int64_t>(&constant.value)) mix(*number);
          if (const auto* text = std::get_if<std::string>(&constant.value))
            mix(std::hash<std::string>{}(*text));
        }
      }
      return hash;
    }
    std::size_t operator()(const Key& key) const {
      const auto hash = [&]<typename Fields>(const Fields& spec) {
        return (*this)(std::pair<const Fields&, Device>(spec, key.second));
      };
      return std::visit(hash, key.first);
    }
  };

  struct Equal {
    using is_transparent = void;

    template <typename Fields>
    bool operator()(const std::pair<const Fields&, Device>& wanted, const Key& held) const {
      const Fields* spec = std::get_if<Fields>(&held.first);
      return spec != nullptr && *spec == wanted.first && held.second == wanted.second;
    }
    template <typename Fields>
    bool operator()(const Key& held, const std::pair<const Fields&, Device>& wanted) const {
      return (*this)(wanted, held);
    }
    bool operator()(const Key& first, const Key& second) const { return first == second; }
  };

  mutable std::shared_mutex mutex_;
  std::unordered_map<Key, std::weak_ptr<const Kernel::State>, Hash, Equal> kernels_;
  std::size_t next_sweep_ = 0;
  std::deque<State> kept_;
};

}  // namespace blockjit
