#include "runtime/cache/binary_cache.hpp"

#include <chrono>

#include "codegen/fail.hpp"
#include "codegen/target_table.hpp"
#include "codegen/text.hpp"
#include "runtime/cache/size_cap.hpp"

namespace blockjit {
namespace {

constexpr const char* kAbsent = "no cache holds it";

/// Far longer than a compile, even on a machine that is overloaded.
constexpr std::chrono::seconds kCpuPatience(10);
constexpr std::chrono::seconds kGpuPatience(30);

/// For what a compiler of this name, such as "NVRTC 12.8", makes.
int driver_for(Target target, std::string_view compiler) {
  if (!is_cuda(target)) return 0;
  const auto version = split(compiler.substr(compiler.find(' ') + 1), '.');
  const auto part = [](std::string_view text) {
    return static_cast<int>(parse_integer(text).value_or(0));
  };
  return least_driver(target, 1000 * part(version.front()) + 10 * part(version.back()));
}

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
    : settings_(settings),
      log_(log),
      searched_(settings.cache_path.begin(), settings.cache_path.end()) {
  for (const CacheFolder& folder : searched_) {
    const std::string why = folder.distrust();
    if (why.empty()) continue;
    log_.write(LogLevel::warn, fmt::format("the cache folder {} is {}, so it is not used",
                                           folder.path().string(), why));
  }
  if (!settings.cache_dir.empty()) {
    writable_ = &searched_.emplace_back(settings.cache_dir, settings.cache_dir_is_default);
  }
}

void BinaryCache::get(const Spec& spec, const Spec& whole, Target target, const Variant& variant,
                      const Toolchain& toolchain, const Load& load) {
  Request request{.spec = spec, .target = target, .variant = variant};
  if (const auto binary = unwritten_.find(request.key)) {
    load(*binary);
    return;
  }
  for (const CacheFolder& folder : searched_) {
    if (find(folder, request, load)) return;
  }
  if (!settings_.jit) {
    fail(ErrorCode::not_cached,
         "compiling is off (BLOCKJIT_JIT), and variant {} is needed, but {}. Run: blockjit prewarm "
         "{} --target {} --cache-dir {}",
         variant.name, request.miss, shell_word(to_string(whole)), target.name(),
         deployed_folder());
  }

  const LockFile held = lock(request);
  if (writable_ != nullptr && find(*writable_, request, load)) return;
  const Entry entry = compile(request, toolchain);
  load(entry.binary);  // First, so that one that this driver refuses replaces no other.
  if (!store(entry)) unwritten_.add(entry.key, entry.binary);
}

std::string BinaryCache::deployed_folder() const {
  if (searched_.empty()) return "DIR";
  return shell_word(
      (settings_.cache_dir_is_default ? searched_.front() : searched_.back()).path().string());
}

/// Whether the user chose an NVRTC that would serve older drivers than `driver`.
bool BinaryCache::can_serve_older(const Request& request, int driver) try {
  const Toolchain& toolchain = settings_.toolchain;
  return is_cuda(request.target) && !toolchain.nvrtc.empty() &&
         driver_for(request.target, request.variant.backend->compiler(toolchain)) < driver;
} catch (const Error& error) {
  // A hit needs no compiler.
  if (!warned_of_nvrtc_.test_and_set()) {
    log_.write(LogLevel::warn,
               fmt::format("{}. The entries that are cached stay as they are", error.what()));
  }
  return false;
}

LockFile BinaryCache::lock(const Request& request) const {
  if (writable_ == nullptr) return {{}, {}};
  return writable_->lock(request.key, is_cuda(request.target) ? kGpuPatience : kCpuPatience);
}

void BinaryCache::write(const Entry& entry, std::optional<std::int64_t> cap) const {
  const std::string bytes = entry.serialize();
  writable_->write(writable_->file(entry.key), bytes);
  writable_->mark_used(entry.key);
  count_entry(*writable_, std::ssize(bytes), cap);
}

bool BinaryCache::store(const Entry& entry) {
  try {
    if (writable_ != nullptr) write(entry, settings_.cache_max_size);
    return writable_ != nullptr;
  } catch (const Error& error) {
    if (!warned_of_write_.test_and_set()) {
      log_.write(LogLevel::warn, fmt::format("{}. Kernels are kept in memory", error.what()));
    }
    return false;
  }
}

const CacheFolder& BinaryCache::writable(std::string_view job) const {
  if (writable_ != nullptr) return *writable_;
  fail(ErrorCode::invalid_argument, "{} needs a cache folder; set BLOCKJIT_CACHE_DIR", job);
}

BinaryCache::Prewarmed BinaryCache::prewarm(const Spec& spec, Target target,
                                            const Variant& variant) {
  const CacheFolder& folder = writable("prewarm");
  Request request{.spec = spec, .target = target, .variant = variant};
  Prewarmed result{.file = folder.file(request.key)};
  const Load examine = [&](const Binary& binary) {
    result.least_driver = driver_for(target, binary.compiler);
    if (can_serve_older(request, result.least_driver)) {
      throw BadEntry("it needs a newer driver than BLOCKJIT_NVRTC does");
    }
  };
  if (find(folder, request, examine)) return result;
  folder.need_writable();
  const LockFile held = lock(request);
  if (find(folder, request, examine)) return result;
  const Entry entry = compile(request, settings_.toolchain);
  write(entry, std::nullopt);
  result.compiled = true;
  result.least_driver = driver_for(target, entry.binary.compiler);
  return result;
}

bool BinaryCache::find(const CacheFolder& folder, Request& request, const Load& load) {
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
  if (&folder == writable_) folder.mark_used(request.key);
  ++cached_;
  log_.write(LogLevel::debug, fmt::format("found {} in {}", request.config, file));
  return true;
}

Entry BinaryCache::compile(const Request& request, const Toolchain& toolchain) try {
  const auto start = std::chrono::steady_clock::now();
  Entry entry{.key = request.key,
              .config = request.config,
              .binary = request.variant.backend->generate(request.spec, request.target,
                                                          request.variant.name, toolchain)};
  const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
  log_.write(LogLevel::info, fmt::format("compiled {} in {:.2f} ms: {}", request.config,
                                         took.count(), request.miss));
  if (!entry.binary.remarks.empty()) {
    log_.write(LogLevel::info,
               fmt::format("{} says: {}", entry.binary.compiler, entry.binary.remarks));
  }
  ++compiled_;
  return entry;
} catch (const Error& error) {
  if (request.miss == kAbsent) throw;
  fail(error.code(), "{}. It had to be compiled because {}", error.what(), request.miss);
}

}  // namespace blockjit
