#pragma once

#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tests/cuda_sim/machine/program.hpp"

namespace cuda_sim {

struct Variable {
  std::string name;
  Space space = Space::kGlobal;
  uint64_t size = 0;
  uint64_t alignment = 1;
  bool is_dynamic = false;  // .extern .shared
  uint64_t address = 0;     // Shared variables get theirs in each kernel that uses them.
};
using Variables = std::map<std::string, Variable, std::less<>>;

// The names that one kernel can see, in nested scopes. It gives each a slot at its first use.
class Symbols {
 public:
  struct Value {
    Slot slot = kSinkSlot;
    int bits = 64;
    bool writable = false;
  };

  Symbols(Kernel& kernel, const Variables& module_variables);

  void open_scope() { scopes_.emplace_back(); }
  void close_scope();
  // Call after the last scope is closed.
  void finish();

  void add_register(const std::string& name, int bits);
  void add_variable(const Variable& variable);
  void add_label(std::string_view name);
  void add_branch_targets(std::string_view name, std::vector<std::string_view> labels);

  Value value(std::string_view name, uint64_t offset = 0);
  Slot constant(uint64_t value);
  Label label(std::string_view name);
  std::vector<Label> branch_targets(std::string_view name);

 private:
  struct Entry {
    Value value;
    const Variable* variable = nullptr;
  };
  struct Scope {
    std::unordered_map<std::string, Entry> entries;
    std::map<std::string_view, uint32_t> labels;
    std::vector<std::pair<std::string_view, Label>> jumps;
  };

  Slot address_slot(const Variable& variable, uint64_t offset);

  Kernel& kernel_;
  std::vector<Scope> scopes_;
  std::deque<Variable> variables_;
  std::map<uint64_t, Slot> constants_;
  std::map<const Variable*, uint64_t> shared_addresses_;
  std::map<uint64_t, Slot> dynamic_shared_offsets_;
  std::map<std::string_view, std::vector<std::string_view>> branch_targets_;
};

}  // namespace cuda_sim
