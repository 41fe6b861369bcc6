#include "runtime/prewarm.hpp"

#include <future>
#include <map>
#include <set>
#include <thread>

#include "codegen/fail.hpp"
#include "codegen/target_table.hpp"
#include "codegen/template/opened.hpp"
#include "codegen/text_file.hpp"
#include "runtime/base/fork_gate.hpp"
#include "runtime/cache/size_cap.hpp"
#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/runtime_state.hpp"

namespace blockjit {
namespace {

using Prewarmed = BinaryCache::Prewarmed;

/// One spec for one target.
struct Request {
  ManifestLine line;
  std::vector<std::size_t> jobs{};
  std::optional<Error> error{};
};

/// One variant. Specs that differ only in M share it.
struct Job {
  Spec spec;
  Target target;
  Variant variant;
  Prewarmed result{};
  std::optional<Error> error{};
};

bool is_eligible(const Variant& variant, const Spec& spec) {
  if (!variant.eligible_m || !variant_of(spec).empty()) return false;
  const MRange shared = overlap(*variant.eligible_m, m_of(spec));
  return shared.min <= shared.max;
}

bool holds(const std::filesystem::path& path, const std::string& text) try {
  return read_text(path, text.size()) == text;
} catch (const Error&) {
  return false;
}

class Prewarming {
 public:
  explicit Prewarming(Runtime::State& runtime)
      : runtime_(runtime), folder_(runtime.binaries.writable("prewarm")) {}

  /// Returns the error if the spec names a variant that the target lacks.
  std::optional<Error> add(const ManifestLine& line, Target target) {
    if (!requested_.emplace(identity_of(line.spec), target.name()).second) return std::nullopt;
    Request& request = requests_.emplace_back(Request{.line = line});
    request.line.target = target;
    try {
      for (const Spec& part : parts_of(line.spec, target)) add_jobs(part, target, request);
      add_jobs(line.spec, target, request);
    } catch (const Error& error) {
      request.error = error;
      if (error.code() == ErrorCode::invalid_spec)
        return Error(error.code(), line.origin + error.what());
    }
    return std::nullopt;
  }

  /// On threads of its own, since OpenMP's are not there after a fork.
  void run(int threads, const decltype(PrewarmOptions::progress)& progress) {
    std::vector<std::promise<void>> finished(jobs_.size());
    std::vector<std::future<void>> awaited;
    awaited.reserve(finished.size());
    for (std::promise<void>& promise : finished) awaited.push_back(promise.get_future());
    std::atomic<std::size_t> next = 0;
    const auto work = [&](const std::stop_token& stop) {
      for (std::size_t i = next++; i < jobs_.size() && !stop.stop_requested(); i = next++) {
        run(jobs_[i]);
        finished[i].set_value();
      }
    };
    std::vector<std::jthread> workers;
    while (workers.size() < std::min<std::size_t>(threads, jobs_.size()))
      workers.emplace_back(work);
    try {
      for (std::int64_t done = 0; done <= std::ssize(jobs_); ++done) {
        if (done > 0) awaited[done - 1].wait();
        if (progress) progress(done, std::ssize(jobs_));
      }
    } catch (...) {
      for (std::jthread& worker : workers) worker.request_stop();
      throw;
    }
  }

  PrewarmReport finish(bool keep_going) {
    PrewarmReport report;
    // Only now, when all of these are the most recently used, and no further than it must.
    const std::optional<std::int64_t>& cap = runtime_.settings.cache_max_size;
    if (cap && std::ranges::any_of(jobs_, [](const Job& job) { return job.result.compiled; })) {
      const ForkGate gate;
      evict(folder_, *cap);
    }
    for (Job& job : jobs_) {
      if (!job.error) job.error = evicted(job);
      if (job.error) continue;
      ++(job.result.compiled ? report.compiled : report.cached);
      report.oldest_driver = std::max(report.oldest_driver, job.result.least_driver);
    }
    std::vector<ManifestLine> whole;
    std::optional<Error> first;
    for (const Request& request : requests_) {
      std::optional<Error> error = request.error;
      for (const std::size_t job : request.jobs) {
        if (!error) error = jobs_[job].error;
      }
      if (!error) {
        whole.push_back(request.line);
        continue;
      }
      const std::optional<Target>& target = request.line.target;
      report.failures.push_back(fmt::format("'{}' for {}: {}", to_string(request.line.spec),
                                            target ? target->name() : "this host", error->what()));
      if (!first) first.emplace(error->code(), report.failures.back());
    }
    if (!whole.empty()) {
      const ForkGate gate;
      for (ManifestLine& line : whole) line.spec = with_sources_kept(line.spec);
      append_to_manifest(folder_.path() / kFolderManifest, whole);
    }
    if (first && !keep_going) throw Error(*first);
    return report;
  }

 private:
  /// For a template, the same spec from a copy of its sources in the folder. A later release can
  /// then rebuild it, wherever the original has gone.
  Spec with_sources_kept(const Spec& spec) {
    if (spec.op() != Op::user_template) return spec;
    TemplateSpec fields = spec.user_template();
    const Template::State& source = Template::State::of(fields.source);
    const auto [kept, is_new] = kept_.try_emplace(source.hash);
    if (is_new) {
      const std::filesystem::path path = folder_.path() / kFolderTemplates / source.saved_name();
      const std::string text = source.sources.serialize();
      if (!holds(path, text)) folder_.write(path, text);
      kept->second = Template::State::saved_at(fields.source, path);
    }
    fields.source = kept->second;
    return fields;
  }

  void add_jobs(const Spec& spec, Target target, Request& request) {
    for (Variant& variant : variants_of(spec, target)) {
      const auto [at, is_new] =
          by_config_.try_emplace(config_text(spec, target, variant), jobs_.size());
      if (is_new) jobs_.push_back({spec, target, std::move(variant)});
      request.jobs.push_back(at->second);
    }
  }

  /// Each chip's choices, and the winners of every machine that was tuned.
  [[nodiscard]] std::vector<Variant> variants_of(const Spec& spec, Target target) const {
    const ForkGate gate;
    const auto winners = read_winners(runtime_.binaries.folders(), spec, target, runtime_.log);
    std::vector<Variant> variants;
    for (Chip chip : kChips) {
      if (!variant_of(spec).empty()) chip = kFullestChip;
      Plan plan = make_plan(spec, target, chip);
      std::set<std::size_t> used = plan.used_variants();
      for (const Winner& winner : winners) {
        if (const auto bucket = bucket_of(winner, plan, spec, target, chip))
          used.insert(bucket->variant);
      }
      for (std::size_t index = 0; index < plan.variants.size(); ++index) {
        if (used.contains(index) || is_eligible(plan.variants[index], spec))
          variants.push_back(plan.variants[index]);
      }
      if (is_cuda(target)) break;  // One plan says what every SM count may choose.
    }
    return variants;
  }

  void run(Job& job) const {
    const ForkGate gate;
    try {
      job.result = runtime_.binaries.prewarm(job.spec, job.target, job.variant);
    } catch (const Error& error) {
      job.error = error;
    } catch (const std::exception& error) {
      job.error.emplace(ErrorCode::system, error.what());
    }
  }

  [[nodiscard]] std::optional<Error> evicted(const Job& job) const {
    const std::optional<std::int64_t>& cap = runtime_.settings.cache_max_size;
    std::error_code ignored;
    if (!cap || exists(job.result.file, ignored)) return std::nullopt;
    return Error(ErrorCode::system,
                 fmt::format("it was evicted, since BLOCKJIT_CACHE_MAX_SIZE is {} bytes, which is "
                             "too few to hold all that is being prewarmed",
                             *cap));
  }

  Runtime::State& runtime_;
  const CacheFolder& folder_;
  std::set<std::pair<std::string, std::string_view>> requested_;
  std::vector<Request> requests_;
  std::map<std::string, std::size_t> by_config_;
  std::vector<Job> jobs_;
  std::map<std::string, Template> kept_;  ///< By hash.
};

}  // namespace

PrewarmReport prewarm_lines(Runtime& runtime, const std::vector<ManifestLine>& lines,
                            const PrewarmOptions& options) {
  Runtime::State& state = Runtime::State::of(runtime);
  const int threads = options.jobs.value_or(OpenMpExecutor(state.settings.num_threads).threads());
  if (threads < 1)
    fail(ErrorCode::invalid_argument, "prewarm: jobs is {}, but must be at least 1", threads);
  Prewarming prewarming(state);
  const DeviceFilter filter(specs_of(lines));
  for (const ManifestLine& line : lines) {
    std::vector<Target> targets = options.targets;
    if (targets.empty()) targets.push_back(line.target ? *line.target : runtime.target());
    std::vector<Error> lacks;
    std::erase_if(targets, [&](Target target) { return filter.skips(line.spec, is_cuda(target)); });
    if (targets.empty()) {
      // Unlike a spec with int8, a template has no stand-in on the other kind of device.
      if (line.spec.op() != Op::user_template) continue;
      state.log.write(LogLevel::warn,
                      fmt::format("{}'{}' is skipped, since no target is a {}", line.origin,
                                  to_string(line.spec), suits(line.spec, true) ? "GPU" : "CPU"));
      continue;
    }
    for (const Target target : targets) {
      if (const auto error = prewarming.add(line, target)) lacks.push_back(*error);
    }
    // A variant that no target has is a typing mistake, unless an older release prewarmed it.
    if (lacks.size() == targets.size() && !line.target) throw Error(lacks.front());
  }
  prewarming.run(threads, options.progress);
  return prewarming.finish(options.keep_going);
}

PrewarmReport Runtime::prewarm(const std::vector<Spec>& specs, const PrewarmOptions& options) {
  std::vector<ManifestLine> lines;
  lines.reserve(specs.size());
  for (const Spec& spec : specs) lines.push_back({.spec = spec});
  return prewarm_lines(*this, lines, options);
}

PrewarmReport Runtime::rebuild(const PrewarmOptions& options) {
  const auto manifest = state_->binaries.writable("prewarm").path() / kFolderManifest;
  return prewarm_lines(*this, read_manifest_lines(manifest), options);
}

}  // namespace blockjit
