#include "runtime/ops/gemm/composite.hpp"

#include "codegen/fail.hpp"
#include "codegen/text.hpp"
#include "runtime/call/workspace.hpp"
#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/ops/gemm/epilogue.hpp"
#include "runtime/ops/gemm/gpu_composite.hpp"

namespace blockjit {
namespace {

constexpr ErrorCode kCode = ErrorCode::invalid_argument;

struct Scratch {
  Scratch(const GemmSpec& spec, const Kernel::State& kernel, std::int64_t m, Carver& carver)
      : limits(m, spec.groups.value_or(1)),
        listed(carver.array<GroupRows>(std::min(m, spec.groups.value_or(1)))),
        in_pass(carver.array<GroupRows>(limits.groups)),
        product(kernel.parts.front(), spec.gate, limits, carver),
        sums(carver.floats(has_epilogue(spec) ? limits.rows : 0, spec.n)) {}

  PassLimits limits;
  std::span<GroupRows> listed;  ///< The groups that have rows.
  std::span<GroupRows> in_pass;
  GroupedProduct product;
  RawMatrix sums;
};

/// The rows that each group was given.
class GroupRanges {
 public:
  /// Throws if one in the CPU's memory leaves the views.
  GroupRanges(const CheckedGemm& checked, std::int64_t groups, const GemmArgs& args)
      : groups_(groups),
        starts_(checked.call, "gemm: group_starts", args.group_starts, {groups}),
        counts_(checked.call, "gemm: group_counts", args.group_counts, {groups}) {
    if (checked.call.device().is_cuda()) return;
    std::int64_t total = 0;
    for (std::int64_t group = 0; group < groups; ++group) {
      const std::int64_t start = starts_.at(0, group);
      const std::int64_t count = counts_.at(0, group);
      if (count != 0 && (count < 0 || start < 0 || count > checked.m - start)) {
        fail(kCode, "gemm: group {} has {} from row {}, but a has {}", group, counted(count, "row"),
             start, counted(checked.m, "row"));
      }
      total += count;
    }
    if (total > checked.m)
      fail(kCode, "gemm: the groups have {} rows in all, but a has {}", total, checked.m);
  }

  [[nodiscard]] const Indices& starts() const { return starts_; }
  [[nodiscard]] const Indices& counts() const { return counts_; }

  /// Those that have rows, in order of their rows. Throws if two share a row.
  [[nodiscard]] std::span<GroupRows> list(std::span<GroupRows> room) const {
    std::size_t listed = 0;
    for (std::int32_t group = 0; group < groups_; ++group) {
      const auto rows = static_cast<std::int32_t>(counts_.at(0, group));
      if (rows != 0)
        room[listed++] = {group, rows, static_cast<std::int32_t>(starts_.at(0, group))};
    }
    const std::span<GroupRows> all = room.first(listed);
    std::ranges::sort(all, {},
                      [](const GroupRows& one) { return std::pair(one.first, one.group); });
    for (std::size_t i = 1; i < listed; ++i) {
      if (all[i].first >= all[i - 1].first + all[i - 1].rows) continue;
      fail(kCode, "gemm: groups {} and {} both have row {}", all[i - 1].group, all[i].group,
           all[i].first);
    }
    return all;
  }

 private:
  std::int64_t groups_;
  Indices starts_;
  Indices counts_;
};

}  // namespace

std::int64_t composite_scratch(const GemmSpec& spec, const Kernel::State& kernel, std::int64_t m) {
  if (kernel.device.is_cuda()) return gpu_composite_scratch(kernel, m);
  Carver carver;
  const Scratch unplaced(spec, kernel, m, carver);
  return carver.used();
}

void run_composite(const Kernel::State& kernel, const CheckedGemm& checked, const GemmArgs& args) {
  const auto& spec = std::get<GemmSpec>(kernel.spec);
  const std::int64_t m = checked.m;
  const ViewCheck::Stack encode_scales =
      output_encode_scales(checked.call, "gemm: out_encode_scale", args.out_encode_scale, spec);
  std::optional<GroupRanges> ranges;
  if (spec.groups) ranges.emplace(checked, *spec.groups, args);
  check_queue("gemm", kernel.device, args.executor, args.stream);
  if (m == 0) return;
  kernel.check_m(m);

  const CallWorkspace workspace(args.workspace,
                                {.op = "gemm",
                                 .device = kernel.device,
                                 .m = m,
                                 .bytes = workspace_for(composite_scratch(spec, kernel, m))});
  if (kernel.device.is_cuda()) {
    queue_gpu_composite(kernel, checked,
                        {.encode_scales = encode_scales,
                         .group_starts = ranges ? ranges->starts().raw() : common::RawIndices{},
                         .group_counts = ranges ? ranges->counts().raw() : common::RawIndices{},
                         .scratch = workspace.aligned().data,
                         .stream = args.stream});
    return;
  }
  const RowEpilogue epilogue(kernel, spec, encode_scales);
  Carver carver(workspace.aligned().data);
  const Scratch scratch(spec, kernel, m, carver);
  OpenMpExecutor openmp(kernel.num_threads);
  Executor& executor = args.executor != nullptr ? *args.executor : openmp;

  const auto run = [&](const GroupPass& pass) {
    const PassMatrix sums{.values = scratch.sums, .is_of_pass = true};
    scratch.product.run(pass, checked.weights, checked.a, has_epilogue(spec) ? sums : checked.out,
                        executor);
    if (has_epilogue(spec)) epilogue.run(pass, scratch.sums, checked.out, executor);
  };
  PassBuilder passes(scratch.in_pass, run);
  if (ranges) {
    for (const GroupRows& group : ranges->list(scratch.listed))
      passes.add(group.group, group.first, group.rows);
  } else {
    epilogue.clear_padding(checked.out, m);
    passes.add(0, 0, m);
  }
  passes.finish();
}

}  // namespace blockjit
