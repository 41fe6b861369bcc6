// These tables follow transformers 5.27: its classes' `_tied_weights_keys`, and the converters in
// its conversion_mapping.py. A row holds for every model type that starts with its name.

#include "models/convert/model_types.hpp"

#include <algorithm>
#include <array>

namespace blockjit::conversion {
namespace {

struct Head {
  std::string_view model_type;
  std::string_view module;
};

/// The heads that have no bias, and are not called "lm_head" or under a module of that name.
constexpr auto kHeads = std::to_array<Head>({{"biogpt", "output_projection"},
                                             {"canary", "proj_out"},
                                             {"cohere_asr", "proj_out"},
                                             {"fsmt", "output_projection"},
                                             {"gpt_neox_japanese", "embed_out"},
                                             {"granite_speech5", "ctc_head"},
                                             {"moonshine", "proj_out"},
                                             {"neomme", "unembedding_projection"},
                                             {"rwkv", "head"},
                                             {"trocr", "output_projection"},
                                             {"whisper", "proj_out"}});

struct Rearranged {
  std::string_view model_type;
  std::array<std::string_view, 3> unscaled_layers{};
};

constexpr auto kRearranged = std::to_array<Rearranged>({
    {"dinov2"},
    {"gradium_phonon_tts"},
    {"gte", {"qkv_proj", "up_gate_proj"}},
    {"hrm_text"},
    {"inkling_mm_model"},
    {"jina_embeddings_v3", {"Wqkv"}},
    {"kimi_k25", {"wqkv"}},
    {"lara_mini", {"in_proj"}},
    {"minimax_m3_vl"},
    {"mistral_large4", {"wq", "wk", "wv"}},  // Engines fuse v with the other two.
    {"molmo2", {"att_proj"}},
    {"molmo3"},
    {"nemo_speechlm"},
    {"nomic_bert", {"Wqkv"}},
    {"ovis2_5"},
    {"param2moe", {"query_key_value"}},
    {"qianfan_ocr"},
    {"radio", {"qkv"}},
    {"rf_detr"},
    {"sapiens2"},
    {"sarvam_moe", {"query_key_value"}},
    {"step3p7"},
    {"tipsv2"},
    {"unlimited_ocr"},
});

/// Null if the table has none.
template <typename Row, std::size_t Rows>
const Row* row_of(const std::array<Row, Rows>& table, std::string_view model_type) {
  for (const Row& row : table) {
    if (model_type.starts_with(row.model_type)) return &row;
  }
  return nullptr;
}

}  // namespace

std::string_view head_of(std::string_view model_type) {
  const Head* const head = row_of(kHeads, model_type);
  return head == nullptr ? "lm_head" : head->module;
}

bool has_rearranged_layers(std::string_view model_type) {
  return row_of(kRearranged, model_type) != nullptr;
}

bool is_rearranged_unscaled(std::string_view model_type, std::string_view layer) {
  const Rearranged* const row = row_of(kRearranged, model_type);
  return row != nullptr && std::ranges::count(row->unscaled_layers, layer) != 0;
}

}  // namespace blockjit::conversion
