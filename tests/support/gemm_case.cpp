#include "tests/support/gemm_case.hpp"

#include <map>
#include <mutex>
#include <numeric>

#include "codegen/format_rules.hpp"
#include "codegen/target_table.hpp"
#include "runtime/cpu/host.hpp"
#include "runtime/ops/gemm/reference.hpp"
#include "runtime/reference/elements.hpp"
#include "runtime/reference/scale_grid.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

GuardedMatrix make_scales(const Format& format, const ScaleGrid& grid, Spacing spacing,
                          Flush flush) {
  if (grid.swizzled()) return {format.scale_type(), 1, grid.size(), Spacing::dense, flush};
  if (format.layout() == ScaleLayout::colmajor) spacing = Spacing::transposed;
  return {format.scale_type(), grid.rows, grid.cols, spacing, flush};
}

std::uint32_t bell_bits(DType type, std::mt19937_64& random) {
  return reference::encode(type, std::normal_distribution<double>()(random));
}

/// Each draw makes four codes, since a real layer has a hundred million.
class FiniteCodes {
 public:
  FiniteCodes(DType type, std::mt19937_64& random)
      : magnitudes_(reference::encode(type, INFINITY) + 1),
        sign_(1U << (traits(type).bits - 1)),
        random_(random) {}

  std::uint32_t next() {
    bits_ = count_++ % 4 == 0 ? random_() : bits_ >> 16;
    return ((bits_ & 0x7FFF) * magnitudes_ >> 15) | ((bits_ & 0x8000) != 0 ? sign_ : 0);
  }

 private:
  std::uint32_t magnitudes_;
  std::uint32_t sign_;
  std::mt19937_64& random_;
  std::uint64_t bits_ = 0;
  std::uint64_t count_ = 0;
};

// About 1/256, so that elements times scales are about 1 and f16 outputs stay finite.
std::uint32_t scale_bits(DType type, std::mt19937_64& random) {
  if (type == e8m0) return 117 + random() % 4;
  if (type == e4m3) return 1 + random() % 64;
  const double magnitude = std::uniform_real_distribution<double>(0.25, 2)(random) / 256;
  return reference::encode(type, random() % 2 == 0 ? magnitude : -magnitude);
}

}  // namespace

RuntimeOptions isolated_options() {
  return {.cache_dir = "",
          .cache_path = std::vector<std::filesystem::path>{},
          .jit = true,
          .perf_map = false,
          .log_level = LogLevel::warn,
          .cache_max_size = 0,
          .record = ""};
}

Runtime& runtime_for(Target target) {
  static std::mutex mutex;
  static std::map<std::string_view, Runtime> runtimes;
  RuntimeOptions options = isolated_options();
  options.cpu_target = target;
  const std::scoped_lock lock(mutex);
  return runtimes.try_emplace(target.name(), options).first->second;
}

Runtime& shared_runtime() { return runtime_for(host_target({})); }

std::vector<Place> fast_places() {
  std::vector<Place> fast = places();
  if (fast.size() > 1 && fast.front().target() == Target("generic")) fast.erase(fast.begin());
  return fast;
}

std::vector<Place> places_of(std::string_view prefix) {
  std::vector<Place> found = places();
  std::erase_if(found, [&](const Place& one) { return !one.target().name().starts_with(prefix); });
  return found;
}

bool is_left_to_full_run(const Place& place) {
  return place.target().name() == "sm_90a" && places().size() > 1 && is_simulated() && !full_run();
}

bool can_pack(const GemmKernel& kernel) {
  return !kernel.device().is_cuda() || takes_packed_on_gpu(kernel.spec());
}

double sum_tolerance(Target target) {
  return is_cuda(target) && (!is_simulated() || has_feature(target, Feature::wgmma)) ? 1e-3 : 1e-5;
}

double sum_tolerance() {
  double most = 0;
  for (const Place& place : places()) most = std::max(most, sum_tolerance(place.target()));
  return most;
}

GemmSpec parse_gemm(std::string_view text) { return Spec::parse(text).gemm(); }

std::vector<GemmKernel> every_variant(GemmSpec spec) {
  std::vector<GemmKernel> kernels;
  for (const Place& place : places()) {
    spec.variant = "";
    for (const std::string& name : place.variants(spec)) {
      const bool is_native = name.starts_with("tma-") || name.starts_with("swap-");
      if (!is_native && is_left_to_full_run(place)) continue;
      spec.variant = name;
      kernels.push_back(place.compile(spec));
    }
  }
  return kernels;
}

TestOperand::TestOperand(const Format& format, std::int64_t rows, std::int64_t cols,
                         Spacing spacing, Flush flush)
    : format_(format),
      grid_(format, rows, cols),
      values(format.element(), rows, cols, spacing, flush),
      scales(make_scales(format, grid_, spacing, flush)) {}

TestOperand::TestOperand(const Format& format, std::int64_t rows, std::int64_t cols,
                         Spacing spacing, Flush flush, std::mt19937_64& random)
    : TestOperand(format, rows, cols, spacing, flush) {
  FiniteCodes codes(format.element(), random);
  values.fill([&](std::int64_t /*row*/, std::int64_t /*col*/) {
    return format.scaled() ? codes.next() : bell_bits(format.element(), random);
  });
  for (std::int64_t r = 0; r < grid_.rows; ++r) {
    for (std::int64_t c = 0; c < grid_.cols; ++c)
      set_scale_bits(r, c, scale_bits(format.scale_type(), random));
  }
}

Operand TestOperand::operand() const {
  if (!format_.scaled()) return values.view();
  return {values.view(), grid_.swizzled() ? scales.vector() : scales.view()};
}

void TestOperand::set_scale_bits(std::int64_t r, std::int64_t c, std::uint32_t bits) {
  if (grid_.swizzled()) {
    scales.set_bits(0, reference::swizzled_offset(format_.layout(), r, c, grid_.cols), bits);
  } else {
    scales.set_bits(r, c, bits);
  }
}

GemmCase::GemmCase(const GemmSpec& gemm, std::int64_t rows, const CaseOptions& options)
    : options_(options),
      random_(options.seed),
      spec(gemm),
      m(rows),
      a(spec.a, m, spec.k, options.a, options.flush, random_),
      b(spec.b, spec.n, spec.k, options.b, options.flush, random_),
      bias(spec.bias.value_or(f32), 1, spec.n, options.out, options.flush),
      alpha(f32, 1, options.alpha == Alpha::per_column ? spec.n : 1, options.out, options.flush),
      out(spec.out, m, spec.n, options.out, options.flush) {
  for (GuardedMatrix* vector : {&bias, &alpha}) {
    vector->fill([&](std::int64_t /*row*/, std::int64_t /*col*/) {
      return bell_bits(vector->view().dtype(), random_);
    });
  }
}

GemmArgs GemmCase::args() const {
  return {.a = a.operand(),
          .b = b.operand(),
          .out = out.view(),
          .bias = spec.bias ? bias.vector() : TensorView(),
          .alpha = options_.alpha != Alpha::none ? alpha.vector() : TensorView()};
}

void GemmCase::run(const GemmKernel& kernel, Weights weights, Executor* executor) {
  GemmArgs call = args();
  const GuardedBytes workspace(kernel.workspace_bytes(m), options_.flush);
  call.workspace = {.data = workspace.bytes().data(), .bytes = workspace.bytes().size()};
  call.executor = executor;

  std::optional<GuardedBytes> memory;
  PackedWeights on_gpu;
  if (weights == Weights::packed && kernel.device().is_cuda()) {
    on_gpu = shared_runtime().pack(b.values.view(), kernel.device());
    call.b = {on_gpu, call.b.scales()};
  } else if (weights == Weights::packed) {
    const Runtime& runtime = runtime_for(kernel.target());
    const auto bytes =
        memory.emplace(runtime.packed_bytes(b.values.view()), options_.flush).bytes();
    call.b = {runtime.pack(b.values.view(), Device::cpu(), {.memory = bytes, .executor = executor}),
              call.b.scales()};
  }
  out.erase();
  sum_tolerance_ = sum_tolerance(kernel.target());
  invoke(kernel, call);
}

testing::AssertionResult GemmCase::is_right(std::int64_t most) const {
  const auto rows = reference::sample(m, most);
  const auto cols = reference::sample(spec.n, most);
  const std::vector<double> expected = reference::gemm(spec, args(), rows, cols);
  const double error = reference::relative_error(reference::read(out.view(), rows, cols), expected);
  double rounding = reference::tolerance(spec.out) - reference::tolerance(f32);
  if (spec.out == f16) {
    // A subnormal is off by up to half of the smallest one, however small it is.
    const double norm = std::inner_product(expected.begin(), expected.end(), expected.begin(), 0.0);
    if (norm > 0) rounding += 0x1p-25 * std::sqrt(static_cast<double>(expected.size()) / norm);
  }
  if (error <= sum_tolerance_ + rounding) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << to_string(spec) << " at M=" << m << " has an error of " << error;
}

std::vector<std::uint32_t> GemmCase::output_bits() const {
  std::vector<std::uint32_t> bits;
  for (std::int64_t row = 0; row < m; ++row) {
    for (std::int64_t col = 0; col < spec.n; ++col) bits.push_back(out.bits(row, col));
  }
  return bits;
}

}  // namespace blockjit::test
