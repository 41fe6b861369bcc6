"""A tiny random model of any architecture in transformers, made by shrinking its default config."""

import inspect

import torch
import transformers
from transformers.models.auto import modeling_auto

# Each causal and sequence-to-sequence architecture: its class's name, and its model type.
ARCHITECTURES = {
    name: kind
    for mapping in (
        modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
        modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
        modeling_auto.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES,
    )
    for kind, name in mapping.items()
}

VOCABULARY, LAYERS = 320, 4
SIZES = {
    VOCABULARY: "vocab_size src_vocab_size tgt_vocab_size decoder_vocab_size "
    "vocab_size_per_layer_input unpadded_vocab_size",
    128: "hidden_size d_model n_embd embed_dim emb_dim dim embedding_size word_embed_proj_dim "
    "attention_hidden_size lru_width moe_intermediate_size shared_expert_intermediate_size "
    "shared_intermediate_size moe_shared_expert_intermediate_size expert_ffn_hidden_size "
    "out_hidden_size output_dim input_embedding_size output_embedding_size embedding_dim "
    "cross_attention_hidden_size mamba_d_ssm",
    256: "intermediate_size ffn_dim d_ff n_inner d_inner dff encoder_ffn_dim decoder_ffn_dim "
    "ffn_hidden_size intermediate_size_mlp dense_intermediate_size dim_ff feed_forward_size",
    64: "q_lora_rank kv_lora_rank o_lora_rank",
    32: "head_dim d_kv d_head dim_head kv_channels v_head_dim global_head_dim linear_key_head_dim "
    "linear_value_head_dim hidden_size_per_layer_input",
    16: "qk_rope_head_dim qk_nope_head_dim rotary_dim mamba_d_state ssm_state_size state_size "
    "chunk_size mamba_chunk_size",
    LAYERS: "num_hidden_layers n_layer n_layers num_layers "
    "num_attention_heads n_head n_heads num_heads attention_heads encoder_attention_heads "
    "decoder_attention_heads num_encoder_attention_heads num_decoder_attention_heads "
    "num_key_value_heads encoder_num_attention_heads decoder_num_attention_heads "
    "encoder_num_key_value_heads decoder_num_key_value_heads linear_num_key_heads "
    "linear_num_value_heads num_experts num_local_experts n_routed_experts moe_num_experts",
    2: "encoder_layers decoder_layers num_encoder_layers num_decoder_layers depth "
    "encoder_num_hidden_layers decoder_num_hidden_layers num_experts_per_tok moe_topk moe_k "
    "top_k_experts",
    1: "n_group topk_group first_k_dense_replace n_groups mamba_n_groups",
}
SIZE_OF = {name: size for size, names in SIZES.items() for name in names.split()}

# What some model types need beside those sizes, or in place of them. None keeps the default.
_EXPERTS = {"n_routed_experts": 4, "num_experts_per_tok": 2}
_SEAMLESS = {"speech_encoder_layers": 2, "speech_encoder_intermediate_size": 256}
CHANGES = {
    **{kind: {"head_dim": 32} for kind in ("hunyuan_v1_dense", "hunyuan_v1_moe", "ministral")},
    **{kind: {"num_codebooks": 1} for kind in ("musicgen_decoder", "musicgen_melody_decoder")},
    "bailing_hybrid": {"num_experts": 16, "num_local_experts": None},
    "blt": {"encoder_hash_byte_group_vocab": 64},
    **{f"blt_local_{part}": {"hidden_size_global": 128} for part in ("encoder", "decoder")},
    "cohere_compass_text": {
        "rope_parameters": {
            "full_attention": {
                "rope_type": "default",
                "rope_theta": 1e4,
                "mrope_section": [6, 6, 4],
            }
        }
    },
    "dbrx": {
        "attn_config": {"kv_n_heads": 4, "rope_theta": 1e4, "clip_qkv": 8.0},
        "ffn_config": {"hidden_size": 128, "ffn_hidden_size": 256},
    },
    "deepseek_v2": _EXPERTS,
    "dia": {"delay_pattern": [0]},
    "dia_decoder": {"num_channels": 1},
    "dots1": _EXPERTS | {"n_shared_experts": 1},
    "gemma3n_text": {"num_kv_shared_layers": 0},
    "gpt_neo": {"attention_types": [[["global", "local"], 2]]},
    "kimi_linear": {"num_experts_per_token": 2, "num_experts_per_tok": 2},
    "kolibri1_1": {"index_num_heads": 1},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "longcat_flash": {"head_dim": 16, "num_layers": 2, "num_hidden_layers": None},
    "mamba2": {"num_heads": 8},
    "mimo_v2_flash": {"num_key_value_heads": 2},
    "nemotron": {"num_key_value_heads": 4},
    "qwen4_exp_text": {"index_n_heads": 2, "index_kv_heads": 1, "index_head_dim": 32},
    "reformer": {"is_decoder": True, "axial_pos_embds_dim": [64, 64]},
    "seamless_m4t": _SEAMLESS,
    "seamless_m4t_v2": _SEAMLESS,
    "xmod": {"default_language": "en_XX"},
    "zamba": {"layers_block_type": ["mamba", "hybrid"] * 2, "attention_hidden_size": None},
    "zaya": {"num_experts_per_tok": 1},
}


def _shrunk(config):
    """The keywords that make a tiny one of this config."""
    fields, keywords = config.to_dict(), {}
    given = inspect.signature(type(config)).parameters
    layers = getattr(config, "num_hidden_layers", None)
    for name, value in fields.items():
        inner = vars(config).get(name)
        if isinstance(inner, transformers.PreTrainedConfig):
            keywords[name] = type(inner)(**_shrunk(inner))
        elif name in SIZE_OF and isinstance(value, int) and value > 0:
            if name in given or name in config.attribute_map.values():
                keywords[name] = SIZE_OF[name]
        elif name not in given:
            continue
        elif name.endswith("_token_id") and isinstance(value, int | list):
            is_input = name.startswith(("image", "audio", "video", "vision"))
            keywords[name] = VOCABULARY - 1 if is_input else 1
        elif isinstance(value, list) and len(value) == layers and layers > LAYERS:
            # One layer of each kind, and then as many of the first as fit.
            kinds = [each for at, each in enumerate(value) if each not in value[:at]]
            kept = (kinds + value)[:LAYERS]
            keywords[name] = [SIZE_OF[name]] * LAYERS if name in SIZE_OF else kept
    keywords |= CHANGES.get(config.model_type, {})
    return {name: value for name, value in keywords.items() if value is not None}


def tiny_model(name):
    model_class = getattr(transformers, name)
    config = model_class.config_class(**_shrunk(model_class.config_class()))
    with torch.device("meta"):
        size = model_class(config).num_parameters()
    assert size < 100e6, f"{name} still has {size} parameters"
    model = model_class(config).eval()
    for key, parameter in model.named_parameters():
        if key.endswith("bias") and not parameter.any():
            parameter.data.normal_(std=0.02)
    return model


def outputs(model):
    """Its logits for some fixed inputs."""
    random, config = torch.Generator().manual_seed(0), model.config
    tokens = torch.arange(3, 19)[None]
    inputs = {"input_ids": tokens}
    if model.main_input_name in ("input_values", "inputs"):
        inputs = {"input_values": torch.randn(1, 4000, generator=random)}
    elif model.main_input_name == "input_features":
        shape = (1, 64, getattr(config, "feature_projection_input_dim", 80))
        if config.model_type == "whisper":
            shape = (1, config.num_mel_bins, 2 * config.max_source_positions)
        inputs = {"input_features": torch.randn(shape, generator=random)}
    if "decoder_input_ids" in inspect.signature(model.forward).parameters:
        inputs["decoder_input_ids"] = tokens
    torch.manual_seed(0)  # Reformer hashes at random.
    with torch.no_grad():
        return model(**inputs, use_cache=False).logits
