// A user's template has no reference of ours, so its variants are checked against one of its own.

#include "runtime/measure/problem.hpp"
#include "runtime/ops/template/tensors.hpp"
#include "runtime/runtime_state.hpp"

namespace blockjit::measure {
namespace {

/// The data for one M, in rotating copies.
class TemplateData {
 public:
  TemplateData(const user::Instance& instance, const Setting& setting, std::int64_t m)
      : gpu_(setting.gpu),
        m_(m),
        tensors_(instance, m),
        before_(std::max(tensors_.bytes(), kLeastBytes)),
        memory_(before_.size(), setting.copies, gpu_),
        first_indices_(before_.size(), Copies::one, gpu_) {
    tensors_.fill(before_);
    for (const Rotation* data : {&memory_, &first_indices_}) {
      std::ranges::copy(before_, data->host().begin());
      data->replicate();
    }
    moving_ = tensors_.moving_indices(first_indices_.copy(0));
    for (std::int64_t copy = 0; copy < memory_.copies(); ++copy)
      arguments_.push_back(tensors_.arguments(memory_.copy(copy), device_of(gpu_)));
  }

  [[nodiscard]] std::int64_t m() const { return m_; }
  [[nodiscard]] const TemplateTensors& tensors() const { return tensors_; }
  [[nodiscard]] std::int64_t copies() const { return memory_.copies(); }

  /// Indices that a call advances are put back first, or they would soon leave their range.
  void run_next(const TemplateKernel& kernel) {
    const std::int64_t copy = memory_.next();
    for (const std::span<std::byte> from : moving_) {
      std::byte* const to =
          memory_.copy(copy).data() + (from.data() - first_indices_.copy(0).data());
      if (gpu_ != nullptr) {
        gpu_->copy(from, to);
      } else {
        std::ranges::copy(from, to);
      }
    }
    run(kernel, copy);
  }

  /// Runs on fresh data, and returns what the memory then holds. That is valid until the next run.
  std::span<std::byte> result_of(const TemplateKernel& kernel) {
    std::ranges::copy(before_, memory_.host().begin());
    if (gpu_ != nullptr) gpu_->upload(memory_.host(), memory_.copy(0).data());
    run(kernel, 0);
    memory_.fetch();
    return memory_.host();
  }

 private:
  /// Each copy has a list of arguments, so this bounds their number.
  static constexpr std::size_t kLeastBytes = 16 << 10;

  void run(const TemplateKernel& kernel, std::int64_t copy) const {
    kernel(arguments_[copy], {.stream = gpu_ == nullptr ? nullptr : gpu_->handle()});
  }

  GpuStream* gpu_;
  std::int64_t m_;
  TemplateTensors tensors_;
  std::vector<std::byte> before_;
  Rotation memory_;
  Rotation first_indices_;
  std::vector<std::span<std::byte>> moving_;  ///< Parts of that.
  std::vector<std::vector<Argument>> arguments_;
};

class TemplateProblem final : public Problem {
 public:
  TemplateProblem(const TemplateSpec& spec, Setting setting)
      : setting_(std::move(setting)),
        instance_(user::instances_of(user::reference_of(spec)).front()) {
    const Loader::Unrecorded unrecorded;
    try {
      reference_ = compile(user::reference_of(spec));
    } catch (const Error& error) {
      fail(error.code(), "the reference variant cannot be built: {}", error.what());
    }
  }

  void set_m(std::int64_t m) override {
    data_.reset();
    data_ = std::make_unique<TemplateData>(instance_, setting_, m);
    const std::span<std::byte> result = data_->result_of(reference_);
    expected_.assign(result.begin(), result.end());
    const std::string& entry = instance_.declared().entry;
    if (const auto idle = data_->tensors().untouched_output(expected_)) {
      fail(ErrorCode::wrong_result,
           "{} writes nothing to its output {} at M={}. If that is intended, declare it 'optional' "
           "or 'inout'",
           entry, *idle, m);
    }
    const std::optional<std::string> partial = data_->tensors().partly_written_output(expected_);
    if (partial && !std::exchange(has_warned_, true)) {
      Runtime::State::of(setting_.runtime)
          .log.write(LogLevel::warn,
                     fmt::format("{} leaves elements or scales of the first row of {} unwritten, "
                                 "or writes a NaN there",
                                 entry, *partial));
    }
  }

  Entrant enter(const Spec& spec) override {
    const TemplateKernel kernel = compile(spec.user_template());
    const std::string& variant = kernel.variant(data_->m());
    if (const auto difference = data_->tensors().difference(expected_, data_->result_of(kernel))) {
      fail(ErrorCode::wrong_result,
           "variant {} of '{}' disagrees with the reference variant at M={}: {}", variant,
           to_string(spec), data_->m(), *difference);
    }
    return {.variant = variant,
            .contender = {[kernel, &data = *data_] { data.run_next(kernel); }, data_->copies()}};
  }

  [[nodiscard]] Cost cost() const override { return {.bytes = data_->tensors().traffic()}; }

 private:
  [[nodiscard]] TemplateKernel compile(const TemplateSpec& spec) const {
    return setting_.runtime.compile(spec, device_of(setting_.gpu));
  }

  Setting setting_;
  user::Instance instance_;
  TemplateKernel reference_;
  std::unique_ptr<TemplateData> data_;
  std::vector<std::byte> expected_;
  bool has_warned_ = false;
};

}  // namespace

std::unique_ptr<Problem> make_problem(const TemplateSpec& spec, const Setting& setting) {
  return std::make_unique<TemplateProblem>(spec, setting);
}

}  // namespace blockjit::measure
