#include "runtime/measure/cast_problem.hpp"

#include <cstring>

#include "codegen/fail.hpp"
#include "runtime/measure/random_matrix.hpp"

namespace blockjit::measure {
namespace {

/// One side of a cast, in rotating copies.
struct Side {
  Side(const RandomMatrix& layout, const Setting& setting)
      : matrix(layout), memory(layout.bytes(), setting.copies, setting.gpu) {}

  [[nodiscard]] Operand copy(std::int64_t index, Device device) const {
    return matrix.view(memory.copy(index), device);
  }

  RandomMatrix matrix;
  Rotation memory;
};

/// The data for one M.
class CastData {
 public:
  CastData(const Cast& cast, const Setting& setting, std::int64_t m)
      : device_(device_of(setting.gpu)),
        has_global_scale_(cast.global_scale.has_value()),
        in_({.format = cast.in, .rows = m, .cols = cast.k, .scales_only = cast.scales_only},
            setting),
        out_({.format = cast.out, .rows = m, .cols = cast.k, .scales_only = cast.scales_only},
             setting),
        global_(sizeof(float), Copies::one, setting.gpu) {
    in_.matrix.fill(in_.memory.host(), 1, 1);
    const float global_scale = cast.global_scale.value_or(1);
    std::memcpy(global_.host().data(), &global_scale, sizeof global_scale);
    for (const Rotation* data : {&in_.memory, &out_.memory, &global_}) data->replicate();
  }

  [[nodiscard]] std::int64_t m() const { return in_.matrix.rows; }
  [[nodiscard]] std::size_t bytes() const { return in_.matrix.bytes() + out_.matrix.bytes(); }
  [[nodiscard]] std::int64_t copies() const {
    return std::max(in_.memory.copies(), out_.memory.copies());
  }

  Cast::Tensors next() { return on_device(in_.memory.next(), out_.memory.next()); }

  /// Throws if `run` writes any byte that the reference does not.
  template <typename Run>
  void check(const Spec& spec, const Cast::Compiled& compiled, const Run& run) {
    const std::span<std::byte> actual = out_.memory.host();
    const Mapping expected(actual.size());
    for (const std::span<std::byte> dirty : {actual, expected.bytes()}) {
      std::ranges::fill(dirty, std::byte{0xFF});
    }
    if (device_.is_cuda()) out_.memory.replicate();
    run(on_device(0, 0));
    out_.memory.fetch();
    compiled.run_reference({.in = in_.matrix.view(in_.memory.host()),
                            .out = out_.matrix.view(expected.bytes()),
                            .global_scale = global_scale(global_.host()),
                            .m = m()});
    const auto [found, wanted] = std::ranges::mismatch(actual, expected.bytes());
    if (found == actual.end()) return;
    fail(ErrorCode::wrong_result,
         "variant {} of '{}' is wrong at M={}: byte {} is {:#04x}, not {:#04x}",
         compiled.kernel.variant(m()), to_string(spec), m(), found - actual.begin(),
         std::to_integer<int>(*found), std::to_integer<int>(*wanted));
  }

 private:
  [[nodiscard]] TensorView global_scale(std::span<const std::byte> memory) const {
    return has_global_scale_ ? TensorView(memory.data(), f32, {}) : TensorView();
  }

  [[nodiscard]] Cast::Tensors on_device(std::int64_t input, std::int64_t output) const {
    return {.in = in_.copy(input, device_),
            .out = out_.copy(output, device_),
            .global_scale = global_scale(global_.copy(0)).on(device_),
            .m = m()};
  }

  Device device_;
  bool has_global_scale_;
  Side in_;
  Side out_;
  Rotation global_;
};

class CastProblem final : public Problem {
 public:
  CastProblem(const Cast& cast, Setting setting) : cast_(cast), setting_(std::move(setting)) {}

  void set_m(std::int64_t m) override {
    data_.reset();
    data_ = std::make_unique<CastData>(cast_, setting_, m);
  }

  Entrant enter(const Spec& spec) override {
    GpuStream* const gpu = setting_.gpu;
    const Cast::Compiled compiled = cast_.compile(setting_.runtime, spec, device_of(gpu));
    const std::size_t bytes = gpu == nullptr ? 0 : compiled.kernel.workspace_bytes(data_->m());
    const std::shared_ptr<std::byte> workspace = gpu == nullptr ? nullptr : gpu->allocate(bytes);
    const auto run = [=](const Cast::Tensors& tensors) {
      compiled.run(tensors, {.data = workspace.get(), .bytes = bytes, .device = device_of(gpu)},
                   gpu == nullptr ? nullptr : gpu->handle());
    };
    data_->check(spec, compiled, run);
    return {.variant = compiled.kernel.variant(data_->m()),
            .contender = {[run, &data = *data_] { run(data.next()); }, data_->copies()}};
  }

  [[nodiscard]] Cost cost() const override {
    return {.bytes = static_cast<double>(data_->bytes())};
  }

 private:
  Cast cast_;
  Setting setting_;
  std::unique_ptr<CastData> data_;
};

}  // namespace

std::unique_ptr<Problem> make_cast_problem(const Cast& cast, const Setting& setting) {
  return std::make_unique<CastProblem>(cast, setting);
}

}  // namespace blockjit::measure
