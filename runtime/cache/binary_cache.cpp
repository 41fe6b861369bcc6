#include "runtime/cache/binary_cache.hpp"

#include <chrono>

#include "codegen/fail.hpp"

namespace blockjit {
namespace {

constexpr const char* kAbsent = "no cache holds it";

std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

}  // namespace

struct BinaryCache::Request {
  const Spec& spec;
  Target target;
  const Variant& variant;
  std::string config = config_text(spec, target, variant);
  std::string key = cache_key(config);
  std::string miss = kAbsent;
};

BinaryCache::BinaryCache(const Settings& settings, const Log& log)
    : log_(log),
      jit_(settings.jit),
      toolchain_(settings.toolchain),
      searched_(settings.cache_path.begin(), settings.cache_path.end()) {
  for (const CacheFolder& folder : searched_) {
    const std::string why = folder.distrust();
    if (why.empty()) continue;
    log_.write(LogLevel::warn, fmt::format("the cache folder {} is {}, so it is not used",
                                           folder.path().string(), why));
  }
  if (!settings.cache_dir.empty()) {
    searched_.push_back(writable_.emplace(settings.cache_dir, settings.cache_dir_is_default));
  }
}

void BinaryCache::get(const Spec& spec, Target target, const Variant& variant,
                      const Toolchain& toolchain, const Load& load) {
  Request request{.spec = spec, .target = target, .variant = variant};
  if (const auto binary = unwritten_.find(request.key)) {
    load(*binary);
    return;
  }
  for (const CacheFolder& folder : searched_) {
    if (find(folder, request, load)) {
      ++cached_;
      return;
    }
  }
  if (!jit_) {
    fail(ErrorCode::not_cached,
         "compiling is off (BLOCKJIT_JIT), and variant {} is needed, but {}. Run: blockjit prewarm "
         "{} --target {} --cache-dir {}",
         variant.name, request.miss, shell_word(to_string(spec)), target.name(),
         searched_.empty() ? "DIR" : shell_word(searched_.back().path().string()));
  }

  const Entry entry = compile(request, toolchain);
  ++compiled_;
  load(entry.binary);  // First, so that one that this driver refuses replaces no other.
  if (!store(entry)) unwritten_.add(entry.key, entry.binary);
}

bool BinaryCache::store(const Entry& entry) {
  try {
    if (writable_) writable_->write(entry);
    return writable_.has_value();
  } catch (const Error& error) {
    if (!warned_of_write_.test_and_set()) {
      log_.write(LogLevel::warn, fmt::format("{}. Kernels are kept in memory", error.what()));
    }
    return false;
  }
}

bool BinaryCache::prewarm(const Spec& spec, Target target, const Variant& variant) {
  if (!writable_) {
    fail(ErrorCode::invalid_argument, "prewarm needs a cache folder; set BLOCKJIT_CACHE_DIR");
  }
  Request request{.spec = spec, .target = target, .variant = variant};
  // Specs that differ only in M share variants, which are compiled and counted once.
  Prewarmed& prewarmed = prewarmed_[std::hash<std::string>{}(request.key) % prewarmed_.size()];
  const std::scoped_lock lock(prewarmed.mutex);
  const bool is_new = prewarmed.keys.insert(request.key).second;
  if (find(*writable_, request, [](const Binary& /*binary*/) {})) {
    if (is_new) ++cached_;
    return false;
  }
  writable_->write(compile(request, toolchain_));
  ++compiled_;
  return true;
}

bool BinaryCache::find(const CacheFolder& folder, Request& request, const Load& load) const {
  const std::string file = folder.file(request.key).string();
  try {
    const auto entry = folder.read(request.key);
    if (!entry) return false;
    if (entry->config != request.config) throw BadEntry("it is for another config");
    for (const Route& route : request.variant.routes) {
      for (const Stage& stage : route.stages) {
        if (entry->binary.find(stage.symbol) == nullptr) throw BadEntry("it lacks a stage");
      }
    }
    load(entry->binary);
  } catch (const BadEntry& error) {
    request.miss = fmt::format("{} was passed over, as {}", file, error.what());
    return false;
  } catch (const Error& error) {
    request.miss = fmt::format("{} could not be loaded: {}", file, error.what());
    return false;
  }
  log_.write(LogLevel::debug, fmt::format("found {} in {}", request.config, file));
  return true;
}

Entry BinaryCache::compile(const Request& request, const Toolchain& toolchain) const try {
  const auto start = std::chrono::steady_clock::now();
  Entry entry{.key = request.key,
              .config = request.config,
              .binary = request.variant.backend->generate(request.spec, request.target,
                                                          request.variant.name, toolchain)};
  const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
  log_.write(LogLevel::info, fmt::format("compiled {} in {:.2f} ms: {}", request.config,
                                         took.count(), request.miss));
  return entry;
} catch (const Error& error) {
  if (request.miss == kAbsent) throw;
  fail(error.code(), "{}. It had to be compiled because {}", error.what(), request.miss);
}

}  // namespace blockjit
