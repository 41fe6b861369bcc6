"""Models of transformers with random weights."""

import torch
import transformers


def small_model(kind="llama", heads=2):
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
    options = {
        "llama": text | {"tie_word_embeddings": True},
        "bert": sizes,
        "qwen3_moe": experts | {"moe_intermediate_size": 128},
        "gpt_oss": experts,
        "mixtral": experts,
        "qwen2": text,
        "llama4_text": experts | {"intermediate_size_mlp": 256},
        "llava": {
            "text_config": text | {"model_type": "llama"},
            "vision_config": tower | {"model_type": "clip_vision_model"},
            "image_token_index": 255,
        },
    }[kind]
    config = transformers.AutoConfig.for_model(kind, **options)
    return loader_of(kind).from_config(config, dtype=torch.bfloat16).eval()


def loader_of(kind):
    return {
        "bert": transformers.AutoModelForMaskedLM,
        "llava": transformers.AutoModelForImageTextToText,
    }.get(kind, transformers.AutoModelForCausalLM)
