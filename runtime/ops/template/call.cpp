#include <blockjit/template_kernel.hpp>

#include "runtime/base/view_check.hpp"
#include "runtime/call/workspace.hpp"
#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/ops/template/block.hpp"
#include "runtime/runtime_state.hpp"

namespace blockjit {
namespace {

constexpr ErrorCode kCode = ErrorCode::invalid_argument;

/// Works out how one call is cut up. What the call says wins over what the template declares.
class LaunchSizes {
 public:
  LaunchSizes(const user::Declarations& declared, const user::Slots& slots)
      : declared_(declared), slots_(slots) {}

  [[nodiscard]] EntryLaunch on_cpu(const TemplateLaunch& given) const {
    if (given.grid.size() != 0 || given.threads.size() != 0 || given.shared_bytes) {
      fail(kCode, "{}: grid, threads and shared_bytes are for a GPU; on the CPU, give tasks",
           declared_.entry);
    }
    return {.grid = extents("tasks", as_dims(given.tasks), declared_.tasks, 0, {kMaxRows, 1, 1})};
  }

  /// The limits are the same on every card that we serve.
  [[nodiscard]] EntryLaunch on_gpu(const TemplateLaunch& given, const Stage& stage) const {
    if (given.tasks)
      fail(kCode, "{}: tasks is for the CPU; on a GPU, give a grid", declared_.entry);
    using user::kMostThreads;
    EntryLaunch launch{
        .grid = extents("grid", given.grid, declared_.grid, 0, {kMaxRows, 65535, 65535}),
        .threads = extents("threads", given.threads, declared_.threads, 1,
                           {kMostThreads, kMostThreads, 64}),
        .stream = given.stream};
    if (const auto& [x, y, z] = launch.threads; x * y * z > kMostThreads) {
      fail(kCode, "{}: threads is [{}, {}, {}], but a block can have {} in all", declared_.entry, x,
           y, z, kMostThreads);
    }
    if (given.shared_bytes || !declared_.shared_bytes.empty()) {
      const std::int64_t most = declared_.shared_bytes.empty() ? 48 << 10 : stage.shared_bytes;
      launch.shared_bytes = extents("shared_bytes", as_dims(given.shared_bytes),
                                    declared_.shared_bytes, 0, {most, 1, 1})[0];
    }
    return launch;
  }

 private:
  static Dims as_dims(const std::optional<std::int64_t>& size) {
    return size ? Dims{*size} : Dims();
  }

  [[nodiscard]] user::Extents extents(std::string_view name, const Dims& given,
                                      const std::vector<user::Expression>& declared,
                                      std::int64_t least, const user::Extents& most) const {
    if (given.size() == 0 && declared.empty()) {
      fail(kCode, "{0}: {1} is missing. Give it in the call, or by '#pragma blockjit {1} ...'",
           declared_.entry, name);
    }
    user::Extents all =
        given.size() == 0 ? user::evaluate(declared, slots_) : user::Extents{1, 1, 1};
    std::ranges::copy(given, all.begin());
    for (std::size_t dim = 0; dim < all.size(); ++dim) {
      if (all[dim] >= least && all[dim] <= most[dim]) continue;
      fail(kCode, "{}: {}{} is {}, but must be from {} to {}", declared_.entry, name,
           most[1] == 1 ? "" : fmt::format(".{}", "xyz"[dim]), all[dim], least, most[dim]);
    }
    return all;
  }

  const user::Declarations& declared_;
  const user::Slots& slots_;
};

const user::Instance& any_instance(const Kernel::State& kernel) {
  return *kernel.choices.front().code->variant().instance;
}

}  // namespace

TemplateKernel Runtime::compile(const TemplateSpec& spec, Device device) {
  return handle_for<TemplateKernel>(spec, device);
}

const TemplateSpec& TemplateKernel::spec() const { return std::get<TemplateSpec>(state().spec); }

std::vector<Parameter> TemplateKernel::parameters() const {
  const user::Instance& instance = any_instance(state());
  std::vector<Parameter> all;
  for (const user::DeclaredArgument& argument : instance.declared().arguments) {
    Parameter& parameter = all.emplace_back(Parameter{.name = argument.name});
    if (const user::DeclaredTensor* tensor = argument.tensor()) {
      parameter.format = instance.formats[all.size() - 1];
      parameter.is_written = tensor->is_written;
    }
  }
  return all;
}

void TemplateKernel::operator()(std::span<const Argument> arguments,
                                const TemplateLaunch& launch) const {
  const State& kernel = state();
  const user::Instance& any = any_instance(kernel);
  check_queue(any.declared().entry, kernel.device, launch.executor, launch.stream);
  user::Block block(any, arguments, kernel.device);
  // With no rows there may still be work, such as a sum over them.
  const LoadedVariant& code =
      block.m() == 0 ? *kernel.choices.front().code : kernel.serving(block.m(), RouteName::always);
  const Variant& variant = code.variant();
  const LaunchSizes sizes(any.declared(), block.slots_for(*variant.instance));
  EntryLaunch entry = kernel.device.is_cuda()
                          ? sizes.on_gpu(launch, variant.routes.front().stages.front())
                          : sizes.on_cpu(launch);
  if (std::ranges::count(entry.grid, 0) != 0) return;
  OpenMpExecutor openmp(kernel.num_threads);
  entry.executor = launch.executor != nullptr ? launch.executor : &openmp;
  entry.block = block.finish(entry.grid[0]);
  code.run_entry(entry);
}

}  // namespace blockjit
