#pragma once

#include <stdexcept>
#include <string_view>

#include "runtime/runtime_state.hpp"
#include "tests/support/entries.hpp"
#include "tests/support/gemm_case.hpp"
#include "tools/temporary_folder.hpp"

namespace blockjit::test {

/// A handle of one pinned variant, loaded from a cache entry in whose code each `from` has become
/// `to`. See `Settings` for `emulator`.
inline GemmKernel with_altered_code(const GemmSpec& spec, Target target, std::string_view from,
                                    std::string_view to, Executor* emulator = nullptr) {
  const TemporaryFolder folder;
  RuntimeOptions options = isolated_options();
  options.cache_dir = folder.path();
  options.cpu_target = target;
  const auto compile = [&] {
    Runtime runtime(options);
    Runtime::State::of(runtime).settings.emulator = emulator;
    return runtime.compile(spec);
  };
  static_cast<void>(compile());

  const CacheFolder cache(folder.path());
  const std::filesystem::path file = entries_in(folder.path()).at(0);
  std::optional<Entry> entry = cache.peek(file.stem());
  if (!entry || entry->binary.code.find(from) == std::string::npos)
    throw std::runtime_error("there is nothing to alter");
  std::string& code = entry->binary.code;
  for (std::size_t at = code.find(from); at != std::string::npos;
       at = code.find(from, at + to.size())) {
    code.replace(at, from.size(), to);
  }
  cache.write(file, entry->serialize());
  options.jit = false;
  return compile();
}

}  // namespace blockjit::test
