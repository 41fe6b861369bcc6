// The linear layers of the architectures that a config.json alone describes.

#include <fmt/ranges.h>

#include <array>

#include "codegen/fail.hpp"
#include "codegen/text.hpp"
#include "models/specs/layers.hpp"

namespace blockjit::model {
namespace {

class Builder {
 public:
  explicit Builder(const checkpoint::Config& config)
      : config_(config), hidden_(need("hidden_size")) {}

  void llama() {
    attention(config_.flag("attention_bias"), config_.flag("attention_bias"));
    mlp("mlp", need("intermediate_size"), config_.flag("mlp_bias"));
  }

  void qwen2() {
    attention(true, false);
    mlp("mlp", need("intermediate_size"));
  }

  void qwen2_moe() {
    attention(true, false);
    qwen_experts();
    mlp("mlp.shared_expert", need("shared_expert_intermediate_size"));
  }

  void qwen3_moe() {
    attention(config_.flag("attention_bias"), config_.flag("attention_bias"));
    qwen_experts();
  }

  void deepseek_v3() {
    const bool bias = config_.flag("attention_bias");
    const std::int64_t heads = need("num_attention_heads");
    const std::int64_t plain = need("qk_nope_head_dim");
    const std::int64_t rotary = need("qk_rope_head_dim");
    const std::int64_t value = need("v_head_dim");
    if (const std::int64_t rank = config_.size("q_lora_rank").value_or(0); rank > 0) {
      add("self_attn.q_a_proj", rank, hidden_, bias);
      add("self_attn.q_b_proj", heads * (plain + rotary), rank);
    } else {
      add("self_attn.q_proj", heads * (plain + rotary), hidden_);
    }
    add("self_attn.kv_a_proj_with_mqa", need("kv_lora_rank") + rotary, hidden_, bias);
    add("self_attn.kv_b_proj", heads * (plain + value), need("kv_lora_rank"));
    add("self_attn.o_proj", hidden_, heads * value, bias);
    if (config_.size("first_k_dense_replace") != 0 || config_.size("moe_layer_freq") > 1) {
      mlp("mlp", need("intermediate_size"));
    }
    mlp("mlp.experts.0", need("moe_intermediate_size"));
    if (const std::int64_t shared = config_.size("n_shared_experts").value_or(1); shared > 0) {
      mlp("mlp.shared_experts", shared * need("moe_intermediate_size"));
    }
  }

  /// Only its experts are quantized.
  void gpt_oss() {
    add("mlp.experts.gate_up_proj", 2 * need("intermediate_size"), hidden_, true);
    layers.back().is_interleaved = true;
    add("mlp.experts.down_proj", hidden_, need("intermediate_size"), true);
  }

  std::vector<Layer> layers;

 private:
  [[nodiscard]] std::int64_t need(const char* key) const {
    if (const std::int64_t size = config_.size(key).value_or(0); size > 0) return size;
    fail(ErrorCode::bad_file, "{} needs a positive {}", config_.path(), key);
  }

  void add(const std::string& name, std::int64_t n, std::int64_t k, bool bias = false) {
    layers.push_back({name, n, k, bias ? std::optional(config_.dtype()) : std::nullopt});
  }

  void attention(bool qkv_bias, bool out_bias) {
    const std::int64_t heads = need("num_attention_heads");
    // Qwen3's heads are 128 wide unless the config says otherwise, but for those of its MoE.
    const std::int64_t usual = config_.model_type() == "qwen3" ? 128 : hidden_ / heads;
    const std::int64_t width = config_.size("head_dim").value_or(usual);
    const std::int64_t kv_heads = config_.size("num_key_value_heads").value_or(heads);
    add("self_attn.q_proj", heads * width, hidden_, qkv_bias);
    add("self_attn.k_proj", kv_heads * width, hidden_, qkv_bias);
    add("self_attn.v_proj", kv_heads * width, hidden_, qkv_bias);
    add("self_attn.o_proj", hidden_, heads * width, out_bias);
  }

  void mlp(const std::string& name, std::int64_t inner, bool bias = false) {
    add(name + ".gate_proj", inner, hidden_, bias);
    add(name + ".up_proj", inner, hidden_, bias);
    add(name + ".down_proj", hidden_, inner, bias);
  }

  void qwen_experts() {
    mlp("mlp.experts.0", need("moe_intermediate_size"));
    if (config_.size("decoder_sparse_step") > 1 || config_.flag("mlp_only_layers")) {
      mlp("mlp", need("intermediate_size"));
    }
  }

  const checkpoint::Config& config_;
  std::int64_t hidden_;
};

struct Architecture {
  std::string_view model_type;
  void (Builder::*build)();
};

constexpr std::array<Architecture, 7> kArchitectures{{{"llama", &Builder::llama},
                                                      {"qwen2", &Builder::qwen2},
                                                      {"qwen2_moe", &Builder::qwen2_moe},
                                                      {"qwen3", &Builder::llama},
                                                      {"qwen3_moe", &Builder::qwen3_moe},
                                                      {"deepseek_v3", &Builder::deepseek_v3},
                                                      {"gpt_oss", &Builder::gpt_oss}}};

}  // namespace

std::vector<Layer> layers_by_config(const checkpoint::Config& config) {
  std::vector<std::string_view> known;
  for (const auto& [model_type, build] : kArchitectures) {
    known.push_back(model_type);
    if (model_type != config.model_type()) continue;
    Builder builder(config);
    (builder.*build)();
    return builder.layers;
  }
  fail(ErrorCode::unsupported,
       "{} has the model_type {}, but a config alone is enough only for: {}. Give the folder with "
       "its safetensors files, or collect a manifest with BLOCKJIT_RECORD",
       config.path(), quote(config.model_type()), fmt::join(known, ", "));
}

}  // namespace blockjit::model
