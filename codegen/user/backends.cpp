#include "codegen/user/backends.hpp"

#include <fmt/ranges.h>

#include "codegen/any_spec.hpp"
#include "codegen/cuda/nvrtc.hpp"
#include "codegen/target_table.hpp"
#include "codegen/user/clang.hpp"
#include "codegen/user/prelude.hpp"
#include "codegen/user/program.hpp"

namespace blockjit::user {
namespace {

Instance instance_named(const Spec& spec, std::string_view variant) {
  for (Instance& instance : instances_of(spec.user_template())) {
    if (instance.name == variant) return std::move(instance);
  }
  fail(ErrorCode::invalid_spec, "template: no variant {}", variant);
}

std::string description_of(const Instance& instance) {
  const Declarations& declared = instance.declared();
  std::vector<std::string> arguments;
  for (std::size_t i = 0; i < declared.arguments.size(); ++i) {
    const DeclaredArgument& argument = declared.arguments[i];
    const DeclaredTensor* const tensor = argument.tensor();
    arguments.push_back(
        tensor != nullptr ? fmt::format("{} {}{}", to_string(instance.formats[i]), argument.name,
                                        tensor->shape_text())
                          : fmt::format("{} {}",
                                        DeclaredScalar::kKinds.at(
                                            std::get<DeclaredScalar>(argument.form).value.index()),
                                        argument.name));
  }
  return fmt::format("{}({})", declared.entry, fmt::join(arguments, ", "));
}

Stage stage_of(const Instance& instance, Target target) {
  if (!is_cuda(target)) return {.symbol = std::string(kCpuStage)};
  // A size that the card cannot have is an error when this variant is compiled or called.
  const auto product = [&](const std::vector<Expression>& extents) {
    constexpr std::int64_t kLargest = 1 << 30;
    std::int64_t all = extents.empty() ? 0 : 1;
    for (const std::int64_t extent : evaluate(extents, instance.slots))
      all = std::min(all * std::clamp<std::int64_t>(extent, 0, kLargest), kLargest);
    return static_cast<int>(all);
  };
  const Declarations& declared = instance.declared();
  return {.symbol = declared.entry,
          .threads = product(declared.threads),
          .shared_bytes = product(declared.shared_bytes)};
}

Plan plan(const Spec& spec, Target target, Chip /*chip*/) {
  Plan plan;
  for (Instance& instance : instances_of(spec.user_template())) {
    plan.variants.push_back(
        {.name = instance.name,
         .description = description_of(instance),
         .backend = is_cuda(target) ? &cuda_backend() : &cpu_backend(),
         .routes = {{.stages = {stage_of(instance, target)}, .needs_scratch = false}}});
    plan.variants.back().instance = std::make_shared<const Instance>(std::move(instance));
  }
  plan.buckets = {{.m = {}}};
  return plan;
}

Binary generate(const Spec& spec, Target target, std::string_view variant,
                const Toolchain& toolchain) try {
  const Instance instance = instance_named(spec, variant);
  const Program program = program_of(instance, target);
  const std::vector<std::string>& options = Template::State::of(instance.source).sources.options;
  if (!is_cuda(target)) return compile_with_clang(program, options, target, toolchain);

  if (const int bytes = stage_of(instance, target).shared_bytes;
      bytes > target_info(target).shared_bytes) {
    fail(ErrorCode::compile_failed, "shared_bytes is {}, but a block on {} can have {}", bytes,
         target.name(), target_info(target).shared_bytes);
  }
  if (const int threads = stage_of(instance, target).threads; threads > kMostThreads)
    fail(ErrorCode::compile_failed, "threads is {}, but a block can have {}", threads,
         kMostThreads);
  const std::string& entry = instance.declared().entry;
  Binary binary =
      cuda::compile(program.main, target, toolchain,
                    {{.headers = program.headers, .options = options, .kernel = entry}});
  binary.symbols = {{.name = entry}};
  return binary;
} catch (const Error& error) {
  if (error.code() != ErrorCode::compile_failed) throw;
  fail(error.code(), "'{}': {}", to_string(with_choice(spec, {}, std::string(variant))),
       error.what());
}

std::string source(const Spec& spec, Target target, std::string_view variant) {
  return listing_of(instance_named(spec, variant), target);
}

template <bool kIsCuda>
bool serves(const Spec& spec, Target target) {
  return spec.op() == Op::user_template && is_cuda(target) == kIsCuda;
}

}  // namespace

const Backend& cpu_backend() {
  static constexpr Backend kBackend{.name = "clang",
                                    .form = CodeForm::object,
                                    .compiler = clang_name,
                                    .serves = serves<false>,
                                    .plan = plan,
                                    .generate = generate,
                                    .source = source};
  return kBackend;
}

const Backend& cuda_backend() {
  static constexpr Backend kBackend{.name = "cuda",
                                    .form = CodeForm::module,
                                    .compiler = cuda::compiler_name,
                                    .serves = serves<true>,
                                    .plan = plan,
                                    .generate = generate,
                                    .source = source};
  return kBackend;
}

}  // namespace blockjit::user
