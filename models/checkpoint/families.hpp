#pragma once

#include <array>
#include <string_view>

/// How checkpoints name their tensors. A family is a row here, and no other file knows a name.
namespace blockjit::checkpoint {

/// What follows a layer's name in each of its tensors' names. The dtypes tell the format: FP8 codes
/// are F8_E4M3, and FP4 ones are bytes, whose scales are E4M3 for NVFP4 and E8M0 for MXFP4.
struct Family {
  std::string_view codes;
  std::string_view scales;
  std::string_view global_scale{};
  std::string_view input_scale{};
  /// Whether those two are encode scales, about 2688 / amax, rather than their reciprocals.
  bool encodes = false;
  std::string_view plain = ".weight";  ///< Of the weight when it is not quantized.
  std::string_view bias = ".bias";
  /// Whether the codes are [E,N,K/32,16], and the plain weight [E,K,N].
  bool is_gpt_oss = false;
  /// Whether its producer stacks matrices as [E,K,N]. The shapes of a model's stacks come first.
  bool transposes_stacks = false;
};

/// Also Qwen3 FP8, and whatever else transformers saves as "fp8".
inline constexpr Family kDeepSeekV3{
    .codes = ".weight", .scales = ".weight_scale_inv", .input_scale = ".activation_scale"};

/// Its experts, in one tensor that is a parameter of their module.
inline constexpr Family kStackedExperts{.codes = "",
                                        .scales = "_scale_inv",
                                        .input_scale = "_activation_scale",
                                        .plain = "",
                                        .bias = "_bias"};

inline constexpr Family kDeepSeekV4{.codes = ".weight", .scales = ".scale"};

/// FP8 and FP4. compressed-tensors' FP8, Quark and ComfyUI have these names too.
inline constexpr Family kModelOpt{.codes = ".weight",
                                  .scales = ".weight_scale",
                                  .global_scale = ".weight_scale_2",
                                  .input_scale = ".input_scale"};

/// It leaves the experts of Llama 4 and gpt-oss in the stacks that those models have.
inline constexpr Family kModelOptStack{.codes = "",
                                       .scales = "_weight_scale",
                                       .global_scale = "_weight_scale_2",
                                       .input_scale = "_input_scale",
                                       .plain = "",
                                       .bias = "_bias",
                                       .transposes_stacks = true};

inline constexpr Family kMistral{
    .codes = ".weight", .scales = ".qscale_weight", .input_scale = ".qscale_act"};

/// ComfyUI's older "scaled FP8". A scale of exactly 1 stands there for no scale.
inline constexpr Family kComfyScaled{
    .codes = ".weight", .scales = ".scale_weight", .input_scale = ".scale_input"};

inline constexpr Family kCompressedFp4{.codes = ".weight_packed",
                                       .scales = ".weight_scale",
                                       .global_scale = ".weight_global_scale",
                                       .input_scale = ".input_global_scale",
                                       .encodes = true};

inline constexpr Family kGptOss{
    .codes = "_blocks", .scales = "_scales", .plain = "", .bias = "_bias", .is_gpt_oss = true};

/// The first whose codes and scales are both there is a layer's.
inline constexpr std::array kFamilies{&kDeepSeekV3, &kModelOpt,       &kDeepSeekV4,
                                      &kMistral,    &kComfyScaled,    &kCompressedFp4,
                                      &kGptOss,     &kStackedExperts, &kModelOptStack};

/// ComfyUI's description of a layer, and its mark on a file of scaled FP8.
inline constexpr std::string_view kLayerMarker = ".comfy_quant";
inline constexpr std::string_view kFileMarker = "scaled_fp8";

/// In any family, this is the scale of a layer's input if the family's own is not there.
inline constexpr std::string_view kUsualInputScale = ".input_scale";
/// In any family, these belong to a quantized layer and do not change its weights.
inline constexpr std::array<std::string_view, 6> kExtras{kUsualInputScale,    ".input_scale_ub",
                                                         ".input_zero_point", ".weight_shape",
                                                         ".input_scale_2",    kLayerMarker};
/// So does this, if it is all zeros.
inline constexpr std::string_view kZeroPoint = ".weight_zero_point";

/// These scale a KV cache or attention. Some are stored under a layer, but are no part of it.
inline constexpr std::array<std::string_view, 7> kAttentionScales{
    "k_scale", "v_scale", "q_scale", "kv_scale", "k_zero_point", "v_zero_point", "output_scale"};

/// A tensor whose name ends like this and that is in no layer would be misread as a weight.
inline constexpr std::array<std::string_view, 9> kOrphans{
    "_scale_inv",  "weight_scale",   "weight_scale_2", "weight_global_scale", "weight_packed",
    "proj_blocks", ".qscale_weight", ".scale_weight",  kLayerMarker};

struct ForeignTensor {
  std::string_view suffix;
  std::string_view scheme;
};

inline constexpr std::array<ForeignTensor, 7> kForeignTensors{
    {{".qweight", "AWQ or GPTQ"},
     {".qzeros", "AWQ or GPTQ"},
     {"g_idx", "GPTQ"},
     {"pre_quant_scale", "AWQ or SmoothQuant"},
     {"svdquant_lora_a", "SVDQuant"},
     {".absmax", "bitsandbytes"},
     {".SCB", "bitsandbytes"}}};

}  // namespace blockjit::checkpoint
