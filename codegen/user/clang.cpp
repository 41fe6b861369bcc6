#include "codegen/user/clang.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include "codegen/process.hpp"
#include "codegen/target_table.hpp"
#include "codegen/temporary_folder.hpp"
#include "codegen/text.hpp"
#include "codegen/user/object.hpp"

namespace blockjit::user {
namespace {

namespace fs = std::filesystem;

/// The oldest that compiles templates/vectors.hpp.
constexpr int kOldest = 16;
/// The one that our own templates are tested with.
constexpr int kPreferred = 19;
constexpr int kNewestSought = 40;

/// Variables such as CPATH would let Clang read files that the key does not cover.
Finished run_clang(const fs::path& clang, std::vector<std::string> arguments) {
  std::vector<char*> kept;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (variable.starts_with("PATH=") || variable.starts_with("LD_LIBRARY_PATH="))
      kept.push_back(*entry);
  }
  kept.push_back(nullptr);
  return run_process(clang, std::move(arguments), kept.data());
}

struct Clang {
  fs::path path;
  std::string name;
};

/// Nothing if the program is no Clang, or is too old.
std::optional<Clang> examine(const fs::path& path) {
  if (!is_program(path)) return std::nullopt;
  const std::string said = run_clang(path, {"--version"}).out;
  constexpr std::string_view kBefore = "clang version ";
  const std::size_t at = said.find(kBefore);
  if (at == std::string::npos) return std::nullopt;
  const std::string rest = said.substr(at + kBefore.size());
  const std::string version = rest.substr(0, rest.find_first_not_of("0123456789."));
  if (parse_integer(split(version, '.').front()).value_or(0) < kOldest) return std::nullopt;
  return Clang{path, "Clang " + version};
}

Clang find_clang(const Toolchain& toolchain) {
  std::vector<std::string> names{fmt::format("clang-{}", kPreferred), "clang"};
  for (int major = kNewestSought; major >= kOldest; --major)
    names.push_back(fmt::format("clang-{}", major));
  const fs::path& chosen = toolchain.clang;
  if (!chosen.empty()) names = {chosen.string()};
  const std::vector<fs::path> folders =
      chosen.has_parent_path() ? std::vector<fs::path>{""} : path_folders();
  for (const std::string& name : names) {
    for (const fs::path& folder : folders) {
      if (std::optional<Clang> found = examine(folder / name)) return std::move(*found);
    }
  }
  fail(
      ErrorCode::unsupported,
      "{} Clang {} or newer, which CPU templates need. Install one, as by 'apt install "
      "clang-{}', and if it is not on PATH, set BLOCKJIT_CLANG to it. A prewarmed cache needs none",
      chosen.empty() ? "PATH has no"
                     : fmt::format("BLOCKJIT_CLANG is {}, and not a", quote(chosen.string())),
      kOldest, kPreferred);
}

/// Clang's `-march` has LLVM's names, but for this one.
std::vector<std::string_view> march_features(Target target) {
  std::vector<std::string_view> names = llvm_features(target);
  std::ranges::replace(names, std::string_view("neon"), std::string_view("simd"));
  return names;
}

std::vector<std::string> options_for(Target target) {
  std::vector<std::string> options{
      "--no-default-config", "--target=" + triple_of(target), "-std=c++20", "-O3", "-fPIC",
      // No library, but Clang still knows what sqrtf and memcpy do.
      "-nostdlibinc", "-nostdinc++", "-ffreestanding", "-fbuiltin", "-fno-math-errno",
      "-fno-exceptions", "-fno-rtti", "-fno-stack-protector", "-fno-asynchronous-unwind-tables",
      // A task's frame must not step over its thread's guard page.
      "-fstack-clash-protection",
      // As for our own kernels: each step is one IEEE operation, and bytes may be read as any type.
      "-ffp-contract=off", "-fno-strict-aliasing", "-Wno-psabi",
      // Nothing would run them.
      "-Werror=global-constructors", "-Werror=return-type"};
  if (target_info(target).architecture == Architecture::aarch64) {
    // `char` is signed, as on x86-64, so that a template gives the same results on both.
    options.insert(options.end(),
                   {fmt::format("-march=armv8-a+{}", fmt::join(march_features(target), "+")),
                    "-fsigned-char", "-mno-outline-atomics"});
    return options;
  }
  for (const std::string_view feature : llvm_features(target))
    options.push_back(fmt::format("-m{}", feature));
  return options;
}

/// Without the lines that only say how the prelude came to include the template.
std::string tidied(std::string_view messages) {
  std::string kept;
  for (const std::string_view line : split(messages, '\n')) {
    if (!line.empty() && !line.starts_with("In file included from ("))
      kept.append(kept.empty() ? "" : "\n").append(line);
  }
  return kept;
}

}  // namespace

std::string clang_name(const Toolchain& toolchain) { return find_clang(toolchain).name; }

Binary compile_with_clang(const Program& program, const std::vector<std::string>& options,
                          Target target, const Toolchain& toolchain) {
  const Clang clang = find_clang(toolchain);
  const TemporaryFolder folder;
  const fs::path main = absolute(folder.path()) / "main.cpp";
  const fs::path object = fs::path(main).replace_extension(".o");
  write_new_file(main, program.main);
  for (const auto& [name, text] : program.headers) write_new_file(folder.path() / name, text);

  std::vector<std::string> arguments = options_for(target);
  arguments.insert(arguments.end(), options.begin(), options.end());
  arguments.insert(arguments.end(), {"-c", main, "-o", object});
  const Finished finished = run_clang(clang.path, std::move(arguments));
  if (std::error_code absent; !finished.failure.empty() || !exists(object, absent)) {
    fail(ErrorCode::compile_failed, "{} could not compile for {}:\n{}", clang.name, target.name(),
         finished.errors.empty() ? "it ended with " + finished.failure : tidied(finished.errors));
  }
  Binary binary{.compiler = clang.name,
                .symbols = {},
                .code = read_whole_file(object),
                .remarks = tidied(finished.errors)};
  binary.symbols = checked_functions_of(binary.code);
  return binary;
}

}  // namespace blockjit::user
