#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "codegen/plan.hpp"

namespace blockjit {

/// The binaries that no folder could take, by key. The oldest go first. Safe on many threads.
class MemoryCache {
 public:
  std::optional<Binary> find(const std::string& key) const {
    const std::scoped_lock lock(mutex_);
    const auto found = binaries_.find(key);
    return found == binaries_.end() ? std::nullopt : std::optional(found->second);
  }

  void add(const std::string& key, const Binary& binary) {
    const std::scoped_lock lock(mutex_);
    if (!binaries_.try_emplace(key, binary).second) return;
    keys_.push_back(key);
    for (bytes_ += binary.code.size(); bytes_ > kMostBytes; keys_.pop_front()) {
      bytes_ -= binaries_.extract(keys_.front()).mapped().code.size();
    }
  }

 private:
  static constexpr std::size_t kMostBytes = 16 << 20;

  mutable std::mutex mutex_;
  std::map<std::string, Binary> binaries_;
  std::deque<std::string> keys_;
  std::size_t bytes_ = 0;
};

}  // namespace blockjit
