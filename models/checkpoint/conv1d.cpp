#include "models/checkpoint/conv1d.hpp"

#include <fmt/format.h>

#include <array>

namespace blockjit::checkpoint {

bool is_conv1d(std::string_view layer, const Shards& shards) {
  constexpr std::array<std::string_view, 7> kInBlock{
      ".attn.c_attn",          ".attn.c_proj",           ".mlp.c_fc",
      ".mlp.c_proj",           ".crossattention.c_attn", ".crossattention.c_proj",
      ".crossattention.q_attn"};
  for (const std::string_view ending : kInBlock) {
    if (!layer.ends_with(ending)) continue;
    const std::string_view block = layer.substr(0, layer.size() - ending.size());
    const StoredTensor* const qkv = shards.find(fmt::format("{}.attn.c_attn.weight", block));
    // It makes q, k and v, so it has more outputs than inputs.
    return qkv != nullptr && qkv->header.shape.size() == 2 &&
           qkv->header.shape[0] < qkv->header.shape[1];
  }
  return false;
}

}  // namespace blockjit::checkpoint
