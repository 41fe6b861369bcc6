#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "codegen/temporary_folder.hpp"
#include "runtime/cache/cache_folder.hpp"
#include "tests/support/entries.hpp"
#include "tests/support/gemm_case.hpp"

namespace blockjit::test {

/// With each `from` turned into `to`. There must be one.
inline std::string replaced(std::string text, std::string_view from, std::string_view to) {
  if (text.find(from) == std::string::npos) throw std::runtime_error("there is nothing to alter");
  for (std::size_t at = text.find(from); at != std::string::npos;
       at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

/// Gives each entry of a cache `alter(code)` as its code.
template <typename Alter>
void alter_entries(const std::filesystem::path& folder, const Alter& alter) {
  const CacheFolder cache(folder);
  for (const std::filesystem::path& file : entries_in(folder)) {
    std::optional<Entry> entry = cache.peek(file.stem());
    if (!entry) throw std::runtime_error("an entry cannot be read");
    entry->binary.code = alter(entry->binary.code);
    cache.write(file, entry->serialize());
  }
}

/// What `compile(options)` returns when each entry that it loads holds `alter(code)` as its code.
template <typename Compile, typename Alter>
GemmKernel from_altered_cache(const Compile& compile, const Alter& alter) {
  const TemporaryFolder folder;
  RuntimeOptions options = isolated_options();
  options.cache_dir = folder.path();
  static_cast<void>(compile(options));
  alter_entries(folder.path(), alter);
  options.jit = false;
  return compile(options);
}

/// A handle of one pinned CPU variant, in whose code each `from` has become `to`.
inline GemmKernel with_altered_code(const GemmSpec& spec, Target target, std::string_view from,
                                    std::string_view to) {
  return from_altered_cache(
      [&](RuntimeOptions options) {
        options.cpu_target = target;
        return Runtime(options).compile(spec);
      },
      [&](const std::string& code) { return replaced(code, from, to); });
}

}  // namespace blockjit::test
