#include "models/specs/sharding.hpp"

#include <algorithm>
#include <array>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"

namespace blockjit::model {
namespace {

constexpr ErrorCode kCode = ErrorCode::invalid_argument;
constexpr int kMostRanks = 1024;

enum class Cut { none, query, key_or_value, qkv, attention_out, inner, gate_up, mlp_out };

struct Role {
  std::string_view name;
  Cut cut;
  std::string_view fused_with{};
};

constexpr auto kRoles = std::to_array<Role>({
    {"q_proj", Cut::query, "k_proj v_proj"},
    {"k_proj", Cut::key_or_value},
    {"v_proj", Cut::key_or_value},
    {"qkv_proj", Cut::qkv},
    {"o_proj", Cut::attention_out},
    {"out_proj", Cut::attention_out},
    {"gate_proj", Cut::inner, "up_proj"},
    {"up_proj", Cut::inner},
    {"gate_up_proj", Cut::gate_up},
    {"down_proj", Cut::mlp_out},
    // Granite's experts.
    {"input_linear", Cut::gate_up},
    {"output_linear", Cut::mlp_out},
    // Latent attention.
    {"q_a_proj", Cut::none, "kv_a_proj_with_mqa"},
    {"kv_a_proj_with_mqa", Cut::none},
    {"q_b_proj", Cut::query},
    {"kv_b_proj", Cut::query},
    // The same under Meta's and DeepSeek's own names, and Mixtral's.
    {"wq", Cut::query, "wk wv"},
    {"wk", Cut::key_or_value},
    {"wv", Cut::key_or_value},
    {"wo", Cut::attention_out},
    {"w1", Cut::inner, "w3"},
    {"w3", Cut::inner},
    {"w2", Cut::mlp_out},
    {"wq_a", Cut::none, "wkv_a wkv"},
    {"wkv_a", Cut::none},
    {"wq_b", Cut::query},
    {"wkv_b", Cut::query},
    {"wo_b", Cut::attention_out},
});

/// Null if it has none. Every rank holds the whole of DeepSeek's indexer, whatever its names.
const Role* role_of(std::string_view name) {
  if (name.find(".indexer.") != std::string_view::npos) return nullptr;
  const auto* found = std::ranges::find(kRoles, name.substr(name.rfind('.') + 1), &Role::name);
  return found == kRoles.end() ? nullptr : found;
}

Slice even_part(std::int64_t extent, std::int64_t index, std::int64_t parts) {
  if (extent % parts != 0) fail(kCode, "{} does not divide into {} parts", extent, parts);
  return {extent / parts * index, extent / parts * (index + 1)};
}

Slice shifted(const Slice& slice, std::int64_t by) { return {slice.begin + by, slice.end + by}; }

}  // namespace

bool is_projection(std::string_view name) { return role_of(name) != nullptr; }

std::vector<std::string> fused_after(std::string_view name) {
  const Role* role = role_of(name);
  std::vector<std::string> names;
  for (const std::string_view next : words(role == nullptr ? "" : role->fused_with)) {
    names.push_back(fmt::format("{}{}", name.substr(0, name.rfind('.') + 1), next));
  }
  return names;
}

Sharding::Sharding(const checkpoint::Config& config, int ranks)
    : ranks_(ranks),
      heads_(ranks > 1 ? config.size("num_attention_heads").value_or(0) : 0),
      kv_heads_(ranks > 1 ? config.size("num_key_value_heads").value_or(heads_) : 0) {
  if (ranks < 1 || ranks > kMostRanks)
    fail(kCode, "tp is {}, but must be from 1 to {}", ranks, kMostRanks);
  if (heads_ % ranks != 0) {
    fail(kCode, "tp is {}, which does not divide the model's {}", ranks,
         counted(heads_, "attention head"));
  }
  if (kv_heads_ % ranks != 0 && ranks % kv_heads_ != 0) {
    fail(kCode, "tp is {}, but must divide the model's {} key-value heads or be a multiple of them",
         ranks, kv_heads_);
  }
}

// With more ranks than heads, several ranks hold each.
Slice Sharding::of_kv_heads(std::int64_t extent, int rank) const {
  if (kv_heads_ == 0) fail(kCode, "no config gives its heads");
  const std::int64_t parts = std::min<std::int64_t>(kv_heads_, ranks_);
  return even_part(extent, rank / (ranks_ / parts), parts);
}

// FP4's down projection can be cut only between blocks, so the last ranks may have fewer, or none.
Slice Sharding::of_inner(const Layer& layer, std::int64_t extent, int rank) const {
  if (!is_fp4(layer.format.element())) return even_part(extent, rank, ranks_);
  const std::int64_t share = round_up(ceil_div(extent, ranks_), layer.format.block_cols());
  return {std::min(share * rank, extent), std::min(share * (rank + 1), extent)};
}

std::vector<linear::Slices> Sharding::pieces(const Layer& layer, int rank) const try {
  const Slice n{.end = layer.n};
  const Slice k{.end = layer.k};
  const Role* role = ranks_ == 1 ? nullptr : role_of(layer.name);
  switch (role == nullptr ? Cut::none : role->cut) {
    case Cut::query:
      return {{even_part(layer.n, rank, ranks_), k}};
    case Cut::key_or_value:
      return {{of_kv_heads(layer.n, rank), k}};
    case Cut::qkv: {
      if (layer.slices > 1) {
        const Slice own = even_part(layer.slices, rank, ranks_);
        const std::int64_t rows = even_part(layer.n, 0, layer.slices).end;
        return {{{own.begin * rows, own.end * rows}, k}};
      }
      if (heads_ == 0) fail(kCode, "no config gives its heads");
      const std::int64_t kv = even_part(layer.n, 0, heads_ + 2 * kv_heads_).end * kv_heads_;
      const std::int64_t q = layer.n - 2 * kv;
      return {{even_part(q, rank, ranks_), k},
              {shifted(of_kv_heads(kv, rank), q), k},
              {shifted(of_kv_heads(kv, rank), q + kv), k}};
    }
    case Cut::attention_out:
      return {{n, even_part(layer.k, rank, ranks_)}};
    case Cut::inner:
      return {{of_inner(layer, layer.n, rank), k}};
    case Cut::gate_up: {
      const Slice gate = of_inner(layer, layer.n / 2, rank);
      if (layer.is_interleaved) return {{{2 * gate.begin, 2 * gate.end}, k}};
      return {{gate, k}, {shifted(gate, layer.n / 2), k}};
    }
    case Cut::mlp_out:
      return {{n, of_inner(layer, layer.k, rank)}};
    case Cut::none:
      break;
  }
  return {{n, k}};
} catch (const Error& error) {
  fail(kCode, "tp is {}, but {} cannot be shared out: {}", ranks_, quote(layer.name), error.what());
}

}  // namespace blockjit::model
