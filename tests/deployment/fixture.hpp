#pragma once

#include <string>

#include "tests/checkpoint/fixture.hpp"
#include "tests/support/entries.hpp"

namespace blockjit::test {

/// A folder where commands run, with the cache in "cache" and a model in "src".
class Deployment : public Conversion {
 protected:
  /// Writes a shell script and runs it, for commands with their own redirections.
  int run_script(const std::string& script) {
    write_file(folder.path() / "script", script);
    return run("timeout 100 bash -eu script");
  }

  /// One block of a Llama with four heads, two for keys and values, and a bias on `o_proj`.
  void write_llama(const Format& format, std::int64_t hidden, std::int64_t inner) const {
    RawTensors tensors;
    const auto add = [&](const std::string& name, std::int64_t n, std::int64_t k) {
      tensors.merge(Weight(format, n, k).tensors("model.layers.0." + name));
    };
    add("self_attn.q_proj", hidden, hidden);
    add("self_attn.k_proj", hidden / 2, hidden);
    add("self_attn.v_proj", hidden / 2, hidden);
    add("self_attn.o_proj", hidden, hidden);
    add("mlp.gate_proj", inner, hidden);
    add("mlp.up_proj", inner, hidden);
    add("mlp.down_proj", hidden, inner);
    tensors["model.layers.0.self_attn.o_proj.bias"] = {
        "F32", {hidden}, std::string(4 * hidden, '\0')};
    write_model(tensors);
    write_file(src / "config.json",
               json{{"model_type", "llama"},
                    {"dtype", "float32"},
                    {"num_attention_heads", 4},
                    {"num_key_value_heads", 2},
                    {"quantization_config",
                     {{"quant_method", "fp8"},
                      {"weight_block_size", {format.block_rows(), format.block_cols()}}}}}
                   .dump());
  }

  [[nodiscard]] RuntimeOptions options() const {
    RuntimeOptions isolated = isolated_options();
    isolated.cache_dir = cache;
    return isolated;
  }

  [[nodiscard]] std::string text_of(const fs::path& file) const {
    return read_file(folder.path() / file);
  }

  static std::size_t occurrences(std::string_view text, std::string_view piece) {
    std::size_t count = 0;
    for (std::size_t at = text.find(piece); at != std::string_view::npos;
         at = text.find(piece, at + 1))
      ++count;
    return count;
  }

  fs::path cache = folder.path() / "cache";
};

}  // namespace blockjit::test
