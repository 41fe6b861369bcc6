"""Models of transformers with random weights."""

import torch
import transformers


def small_model(kind="llama", heads=2, **changes):
    sizes = {
        "vocab_size": 256,
        "hidden_size": 128,
        "intermediate_size": 384,
        "num_hidden_layers": 2,
        "num_attention_heads": heads,
    }
    text = sizes | {"num_key_value_heads": 2, "head_dim": 64, "pad_token_id": 0}
    experts = text | {"num_local_experts": 4, "num_experts_per_tok": 2}
    # FP4 must leave this tower's second layer alone.
    tower = sizes | {"intermediate_size": 272, "image_size": 28, "patch_size": 14}
    latent = sizes | {"num_key_value_heads": 2, "q_lora_rank": 128, "kv_lora_rank": 128}
    latent |= {"moe_intermediate_size": 128, "n_routed_experts": 4, "num_experts_per_tok": 2}
    latent |= {"n_group": 1, "topk_group": 1, "first_k_dense_replace": 1}
    options = {
        "llama": text | {"tie_word_embeddings": True},
        "bert": sizes,
        "qwen3_moe": experts | {"moe_intermediate_size": 128},
        "gpt_oss": experts,
        "mixtral": experts,
        "qwen2": text,
        "phi3": text,
        "falcon": {"vocab_size": 256, "hidden_size": 128, "num_attention_heads": 2}
        | {"num_hidden_layers": 1},
        "gpt2": {"vocab_size": 256, "n_embd": 256, "n_head": 2, "n_layer": 2, "n_positions": 64},
        "mamba": {"vocab_size": 256, "hidden_size": 128, "num_hidden_layers": 1},
        "granitemoe": experts,
        "aria_text": text | {"moe_num_experts": 4, "moe_topk": 2, "moe_num_shared_experts": 1},
        "deepseek_v3": latent,
        "deepseek_v32": latent | {"index_n_heads": 2, "index_topk": 16},
        "qwen3_vl_moe": {
            "text_config": text
            | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
            | {"head_dim": 128},
            "vision_config": {"depth": 1, "hidden_size": 32, "intermediate_size": 32}
            | {"num_heads": 2, "out_hidden_size": 128, "deepstack_visual_indexes": []},
        },
        "llama4_text": experts | {"intermediate_size_mlp": 256},
        "llama4": {
            "text_config": experts | {"intermediate_size_mlp": 256},
            "vision_config": tower
            | {"vision_output_dim": 128, "projector_input_dim": 128, "projector_output_dim": 128},
        },
        "llava": {
            "text_config": text | {"model_type": "llama"},
            "vision_config": tower | {"model_type": "clip_vision_model"},
            "image_token_index": 255,
        },
    }[kind]
    config = transformers.AutoConfig.for_model(kind, **options | changes)
    return loader_of(kind).from_config(config, dtype=torch.bfloat16).eval()


def loader_of(kind):
    return {
        "bert": transformers.AutoModelForMaskedLM,
        "llama4": transformers.AutoModelForImageTextToText,
        "llava": transformers.AutoModelForImageTextToText,
        "qwen3_vl_moe": transformers.AutoModelForImageTextToText,
    }.get(kind, transformers.AutoModelForCausalLM)
