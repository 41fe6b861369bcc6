// The linear layers of the architectures that a config.json alone describes.

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <span>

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

  void mixtral() {
    attention(config_.flag("attention_bias"), config_.flag("attention_bias"));
    experts(need("intermediate_size"));
  }

  void llama4() {
    mixtral();
    mlp("mlp.shared_expert", need("intermediate_size"));
    if (config_.size("interleave_moe_layer_step") > 1) mlp("mlp", need("intermediate_size_mlp"));
  }

  /// Its published configs leave out the sizes that are the class's defaults.
  void gemma3() {
    attention(config_.flag("attention_bias"), config_.flag("attention_bias"),
              {.count = 8, .kv_count = 4, .width = 256});
    mlp("mlp", need("intermediate_size"));
  }

  void glm4_moe() {
    attention(config_.flag("attention_bias"), false);
    deepseek_mlps();
  }

  void deepseek_v4() {
    const std::int64_t rank = need("q_lora_rank");
    const std::int64_t all_heads = need("num_attention_heads") * need("head_dim");
    add("attn.wq_a", rank, hidden_);
    add("attn.wkv", need("head_dim"), hidden_);
    add("attn.wq_b", all_heads, rank);
    add("attn.indexer.wq_b", need("index_n_heads") * need("index_head_dim"), rank);
    // Each group of heads has a matrix of its own.
    add("attn.wo_a", need("o_lora_rank"), all_heads / need("o_groups"));
    add("attn.wo_b", hidden_, need("o_groups") * need("o_lora_rank"));
    shared_experts();
    experts(need("moe_intermediate_size"),
            config_.text("expert_dtype") == "fp4" ? mxfp4 : Format());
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
    deepseek_mlps();
  }

  /// Only its experts are quantized.
  void gpt_oss() {
    add("mlp.experts.gate_up_proj", 2 * need("intermediate_size"), hidden_, true);
    layers.back().is_interleaved = true;
    add("mlp.experts.down_proj", hidden_, need("intermediate_size"), true);
    for (Layer& layer : layers) layer.experts = expert_count();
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

  /// For the sizes that a config leaves out. 0 stands for the usual rule.
  struct Heads {
    std::int64_t count;
    std::int64_t kv_count;
    std::int64_t width;
  };

  void attention(bool qkv_bias, bool out_bias, Heads usual = {0, 0, 0}) {
    const bool has_own = usual.count == 0 || config_.size("num_attention_heads");
    const std::int64_t heads = has_own ? need("num_attention_heads") : usual.count;
    // Qwen3's heads are 128 wide unless the config says otherwise, but for those of its MoE.
    if (usual.width == 0) usual.width = config_.model_type() == "qwen3" ? 128 : hidden_ / heads;
    if (usual.kv_count == 0) usual.kv_count = heads;
    const std::int64_t width = config_.size("head_dim").value_or(usual.width);
    const std::int64_t kv_heads = config_.size("num_key_value_heads").value_or(usual.kv_count);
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

  /// No binary depends on it, so a config need not give it.
  [[nodiscard]] std::int64_t expert_count() const {
    return std::max({config_.size_or_zero("num_local_experts"), config_.size_or_zero("num_experts"),
                     config_.size_or_zero("n_routed_experts"), std::int64_t{1}});
  }

  void experts(std::int64_t inner, const Format& format = {}) {
    const std::size_t first = layers.size();
    mlp("mlp.experts.0", inner);
    for (Layer& layer : std::span(layers).subspan(first)) {
      layer.experts = expert_count();
      layer.format = format;
    }
  }

  void shared_experts() {
    if (const std::int64_t shared = config_.size("n_shared_experts").value_or(1); shared > 0)
      mlp("mlp.shared_experts", shared * need("moe_intermediate_size"));
  }

  void deepseek_mlps() {
    if (config_.size("first_k_dense_replace") != 0 || config_.size("moe_layer_freq") > 1)
      mlp("mlp", need("intermediate_size"));
    experts(need("moe_intermediate_size"));
    shared_experts();
  }

  void qwen_experts() {
    experts(need("moe_intermediate_size"));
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

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"deepseek_v3", &Builder::deepseek_v3}, {"deepseek_v4", &Builder::deepseek_v4},
    {"gemma3", &Builder::gemma3},           {"gemma3_text", &Builder::gemma3},
    {"glm4_moe", &Builder::glm4_moe},       {"gpt_oss", &Builder::gpt_oss},
    {"granite", &Builder::llama},           {"granitemoe", &Builder::mixtral},
    {"kimi_k2", &Builder::deepseek_v3},     {"llama", &Builder::llama},
    {"llama4", &Builder::llama4},           {"llama4_text", &Builder::llama4},
    {"mistral", &Builder::llama},           {"mistral3", &Builder::llama},
    {"mixtral", &Builder::mixtral},         {"qwen2", &Builder::qwen2},
    {"qwen2_moe", &Builder::qwen2_moe},     {"qwen3", &Builder::llama},
    {"qwen3_moe", &Builder::qwen3_moe},
});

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
