// Any host compiles for the Arm targets. './run aarch64' runs what they compile.

#include <elf.h>

#include <set>

#include "codegen/any_spec.hpp"
#include "runtime/cache/entry.hpp"
#include "tests/support/entries.hpp"
#include "tests/support/own_templates.hpp"

namespace blockjit::test {
namespace {

/// The specs that `blockjit check` runs.
std::vector<Spec> samples() {
  std::vector<Spec> specs;
  each_op([&]<typename Fields>(const Fields& /*defaults*/) {
    for (const char* text : OpDescriptor<Fields>::kSamples) specs.push_back(Spec::parse(text));
  });
  return specs;
}

/// The spec, pinned to each of its variants in turn.
std::vector<Spec> with_each_variant(const Spec& spec, Target target) {
  const std::vector<Spec> parts = parts_of(spec, target);
  const Plan plan = make_plan(parts.empty() ? spec : parts.front(), target, kFullestChip);
  std::vector<Spec> pinned;
  pinned.reserve(plan.variants.size());
  for (const Variant& variant : plan.variants)
    pinned.push_back(with_choice(spec, {}, variant.name));
  return pinned;
}

bool is_aarch64_object(std::string_view code) {
  Elf64_Ehdr header{};
  if (code.size() < sizeof header || !code.starts_with(ELFMAG)) return false;
  std::memcpy(&header, code.data(), sizeof header);
  return header.e_type == ET_REL && header.e_machine == EM_AARCH64;
}

class ArmTarget : public OwnTemplates, public testing::WithParamInterface<const char*> {
 protected:
  /// Prewarms the specs and checks each binary. Returns the ops that have one.
  std::set<std::string> compile(const std::vector<Spec>& specs) {
    Runtime(options()).prewarm(specs, {.targets = {target}});
    std::set<std::string> ops;
    for (const std::filesystem::path& file : entries_in(folder.path() / "cache")) {
      const Entry entry = Entry::parse(read_file(file));
      EXPECT_TRUE(is_aarch64_object(entry.binary.code)) << entry.config;
      EXPECT_FALSE(entry.binary.symbols.empty()) << entry.config;
      ops.insert(entry.config.substr(0, entry.config.find(' ')));
    }
    return ops;
  }

  Target target{GetParam()};
};

TEST_P(ArmTarget, EveryOpCompilesToAnAarch64Object) {
  std::vector<Spec> specs = samples();
  if (full_run()) {
    for (const Spec& spec : samples())
      std::ranges::copy(with_each_variant(spec, target), std::back_inserter(specs));
  }
  EXPECT_THAT(compile(specs),
              testing::ElementsAre("dequantize", "experts", "gemm", "quantize", "relayout"));
}

TEST_P(ArmTarget, AUsersTemplateCompilesToAnAarch64Object) {
  const TemplateSpec spec{.source = open(kScaleSource), .constants = {{"k", 12}}};
  EXPECT_THAT(compile({spec}), testing::ElementsAre("template"));
}

INSTANTIATE_TEST_SUITE_P(Targets, ArmTarget, testing::Values("neon", "neon_bf16"),
                         [](const auto& test) { return std::string(test.param); });

}  // namespace
}  // namespace blockjit::test
