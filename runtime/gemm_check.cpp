#include "runtime/gemm_check.hpp"

#include "codegen/fail.hpp"
#include "runtime/cpu/packing.hpp"
#include "runtime/view_check.hpp"

namespace blockjit {
namespace {

constexpr ErrorCode kCode = ErrorCode::invalid_argument;
constexpr float kOne = 1.0F;

class GemmChecker {
 public:
  GemmChecker(const GemmSpec& spec, const GemmArgs& args)
      : spec_(spec), args_(args), scratch_(Extent::of(args.workspace.data, args.workspace.bytes)) {}

  CheckedGemm check(Target target) {
    if (args_.a.packed()) fail(kCode, "gemm: a is packed, but only b can be");
    const ViewCheck out("gemm: out", args_.out, spec_.out, Device::cpu());
    out_ = out.extent();
    const ViewCheck a = input("gemm: a", args_.a.values(), spec_.a.element());
    const Dims& a_shape = args_.a.values().shape();
    if (a_shape.size() != 2 || a_shape[1] != spec_.k || a_shape[0] > kMaxRows) {
      fail(kCode, "gemm: a has shape {}, but must be [M, {}] with M at most {}", to_string(a_shape),
           spec_.k, kMaxRows);
    }
    CheckedGemm call{.m = a_shape[0], .block = {}};
    out.need_shape({call.m, spec_.n});
    out.need_writable();
    if (out_.overlaps(scratch_)) fail(kCode, "gemm: out overlaps the workspace");

    GemmBlock& block = call.block;
    block.a = a.raw();
    block.out = out.raw();
    block.a_scales = scales("gemm: a.scales", args_.a.scales(), spec_.a, call.m);
    if (const auto& packed = args_.b.packed()) {
      block.b.data = packed_strips(*packed, target, spec_.n, spec_.k);
      need_apart("gemm: b", Extent::of(packed->data(), packed->size()));
    } else {
      const ViewCheck b = input("gemm: b", args_.b.values(), spec_.b.element());
      b.need_shape({spec_.n, spec_.k});
      block.b = b.raw();
      call.placement = block.b.col_stride == 1 ? Placement::in_place : Placement::strided;
    }
    block.b_scales = scales("gemm: b.scales", args_.b.scales(), spec_.b, spec_.n);
    block.bias = bias();
    block.alpha = alpha();
    return call;
  }

 private:
  void need_apart(std::string_view name, const Extent& extent) const {
    if (extent.overlaps(out_)) fail(kCode, "{} overlaps out", name);
    if (extent.overlaps(scratch_)) fail(kCode, "{} overlaps the workspace", name);
  }

  [[nodiscard]] ViewCheck input(std::string_view name, const TensorView& view, DType type) const {
    const ViewCheck checked(name, view, type, Device::cpu());
    need_apart(name, checked.extent());
    return checked;
  }

  [[nodiscard]] RawMatrix scales(std::string_view name, const TensorView& view,
                                 const Format& format, std::int64_t rows) const {
    if (format.scaled()) {
      if (rows == 0) return {};
      return input(name, view, format.scale_type()).scales_of(format, rows, spec_.k);
    }
    if (view) fail(kCode, "{} is given, but {} has no scales", name, to_string(format));
    return {};
  }

  [[nodiscard]] RawMatrix bias() const {
    if (!spec_.bias) {
      if (args_.bias) fail(kCode, "gemm: bias is given, but the spec has none; add bias=f32 to it");
      return {};
    }
    const ViewCheck bias = input("gemm: bias", args_.bias, *spec_.bias);
    bias.need_shape({spec_.n});
    return bias.raw();
  }

  [[nodiscard]] RawMatrix alpha() const {
    if (!args_.alpha) return {.data = &kOne};
    const ViewCheck alpha = input("gemm: alpha", args_.alpha, f32);
    const Dims& shape = args_.alpha.shape();
    if (shape.size() != 0 && shape != Dims{1} && shape != Dims{spec_.n}) {
      fail(kCode, "gemm: alpha has shape {}, but must be [], [1] or [{}]", to_string(shape),
           spec_.n);
    }
    return alpha.raw();
  }

  const GemmSpec& spec_;
  const GemmArgs& args_;
  Extent scratch_;
  Extent out_;
};

}  // namespace

CheckedGemm check_gemm(const GemmSpec& spec, Target target, const GemmArgs& args) {
  return GemmChecker(spec, args).check(target);
}

}  // namespace blockjit
