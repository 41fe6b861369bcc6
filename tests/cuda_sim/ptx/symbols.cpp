#include "tests/cuda_sim/ptx/symbols.hpp"

#include <algorithm>
#include <utility>

#include "tests/cuda_sim/error.hpp"

namespace cuda_sim {
namespace {

template <Dim3 ThreadPlace::* kField, int kAxis>
uint32_t axis(const ThreadPlace& place) {
  return (place.*kField)[kAxis];
}

SpecialRegister find_special(std::string_view name) {
  using P = ThreadPlace;
  static constexpr auto kSpecials = std::to_array<std::pair<std::string_view, SpecialRegister>>({
      {"%tid.x", axis<&P::tid, 0>},
      {"%tid.y", axis<&P::tid, 1>},
      {"%tid.z", axis<&P::tid, 2>},
      {"%ntid.x", axis<&P::ntid, 0>},
      {"%ntid.y", axis<&P::ntid, 1>},
      {"%ntid.z", axis<&P::ntid, 2>},
      {"%ctaid.x", axis<&P::ctaid, 0>},
      {"%ctaid.y", axis<&P::ctaid, 1>},
      {"%ctaid.z", axis<&P::ctaid, 2>},
      {"%nctaid.x", axis<&P::nctaid, 0>},
      {"%nctaid.y", axis<&P::nctaid, 1>},
      {"%nctaid.z", axis<&P::nctaid, 2>},
      {"%cluster_ctarank", [](const P& p) { return p.cluster_rank; }},
      {"%cluster_ctaid.x", [](const P& p) { return p.cluster_rank; }},
      {"%cluster_ctaid.y", [](const P&) { return 0U; }},
      {"%cluster_ctaid.z", [](const P&) { return 0U; }},
      {"%laneid", [](const P& p) { return p.lane; }},
      {"%warpid", [](const P& p) { return p.warp; }},
      {"%lanemask_eq", [](const P& p) { return 1U << p.lane; }},
      {"%lanemask_lt", [](const P& p) { return (1U << p.lane) - 1; }},
      {"%lanemask_le", [](const P& p) { return (2U << p.lane) - 1; }},
      {"%lanemask_gt", [](const P& p) { return ~((2U << p.lane) - 1); }},
      {"%lanemask_ge", [](const P& p) { return ~((1U << p.lane) - 1); }},
      {"%dynamic_smem_size", [](const P& p) { return p.dynamic_shared; }},
      {"WARP_SZ", [](const P&) { return uint32_t{kLanes}; }},
  });
  for (const auto& [known, read] : kSpecials) {
    if (known == name) return read;
  }
  return nullptr;
}

}  // namespace

Symbols::Symbols(Kernel& kernel, const Variables& module_variables) : kernel_(kernel), scopes_(1) {
  for (const auto& [name, variable] : module_variables) {
    scopes_[0].entries[name].variable = &variable;
  }
}

// A jump may come before its label, so it is resolved when its scope ends.
void Symbols::close_scope() {
  const Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  for (const auto& [name, label] : scope.jumps) {
    if (const auto found = scope.labels.find(name); found != scope.labels.end()) {
      kernel_.labels[label] = found->second;
    } else {
      scopes_.back().jumps.emplace_back(name, label);
    }
  }
}

void Symbols::finish() {
  const auto& unresolved = scopes_.back().jumps;
  if (!unresolved.empty()) fail(CUDA_ERROR_INVALID_PTX, "unknown label ", unresolved[0].first);
  // A card keeps the first KiB for itself, so what comes next is aligned to that. Triton counts on
  // it.
  if (kernel_.shared.regions().empty()) {
    kernel_.dynamic_shared_alignment = std::max<uint64_t>(kernel_.dynamic_shared_alignment, 1024);
  }
  const uint64_t start = kernel_.shared.next_start(kernel_.dynamic_shared_alignment);
  for (const auto& [offset, slot] : dynamic_shared_offsets_) {
    kernel_.constants.emplace_back(slot, start + offset);
  }
}

void Symbols::add_register(const std::string& name, int bits) {
  scopes_.back().entries[name] = {.value = {.bits = bits, .writable = true}};
}

void Symbols::add_variable(const Variable& variable) {
  Variable& added = variables_.emplace_back(variable);
  if (added.space == Space::kLocal || added.space == Space::kParam) {
    Layout& layout = added.space == Space::kLocal ? kernel_.local : kernel_.params;
    added.address = layout.add(added.name, added.size, added.alignment);
  }
  scopes_.back().entries[added.name].variable = &added;
}

void Symbols::add_label(std::string_view name) {
  scopes_.back().labels[name] = kernel_.code.size();
}

void Symbols::add_branch_targets(std::string_view name, std::vector<std::string_view> labels) {
  branch_targets_[name] = std::move(labels);
}

Symbols::Value Symbols::value(std::string_view name, uint64_t offset) {
  const std::string key(name);
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    const auto found = scope->entries.find(key);
    if (found == scope->entries.end()) continue;
    Entry& entry = found->second;
    if (entry.variable != nullptr) return {.slot = address_slot(*entry.variable, offset)};
    if (offset != 0) fail(CUDA_ERROR_INVALID_PTX, "register ", name, " has an offset");
    if (entry.value.slot == kSinkSlot) entry.value.slot = kernel_.slot_count++;
    return entry.value;
  }
  const SpecialRegister read = find_special(name);
  if (read == nullptr) fail(CUDA_ERROR_INVALID_PTX, "unknown name ", name);
  const Value special{.slot = kernel_.slot_count++, .bits = 32};
  kernel_.specials.emplace_back(special.slot, read);
  scopes_[0].entries[key].value = special;
  return special;
}

Slot Symbols::address_slot(const Variable& variable, uint64_t offset) {
  if (variable.space != Space::kShared) return constant(variable.address + offset);
  if (variable.is_dynamic) {
    // It follows the static variables, and not all of those are known yet.
    kernel_.dynamic_shared_alignment =
        std::max(kernel_.dynamic_shared_alignment, variable.alignment);
    const auto [entry, added] = dynamic_shared_offsets_.try_emplace(offset, kernel_.slot_count);
    if (added) ++kernel_.slot_count;
    return entry->second;
  }
  const auto [entry, added] = shared_addresses_.try_emplace(&variable);
  if (added) entry->second = kernel_.shared.add(variable.name, variable.size, variable.alignment);
  return constant(entry->second + offset);
}

Slot Symbols::constant(uint64_t value) {
  const auto [entry, added] = constants_.try_emplace(value, kernel_.slot_count);
  if (added) kernel_.constants.emplace_back(kernel_.slot_count++, value);
  return entry->second;
}

Label Symbols::label(std::string_view name) {
  const Label label = kernel_.labels.size();
  kernel_.labels.push_back(0);
  scopes_.back().jumps.emplace_back(name, label);
  return label;
}

std::vector<Label> Symbols::branch_targets(std::string_view name) {
  const auto found = branch_targets_.find(name);
  if (found == branch_targets_.end()) fail(CUDA_ERROR_INVALID_PTX, "unknown target list ", name);
  std::vector<Label> labels;
  labels.reserve(found->second.size());
  for (const std::string_view target : found->second) labels.push_back(label(target));
  return labels;
}

}  // namespace cuda_sim
