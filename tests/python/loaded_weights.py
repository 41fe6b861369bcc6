"""Loads stand-ins into weights as vLLM's models do, but with no vLLM."""

import functools

import torch
from blockjit.nn._stored import stored_tensors
from blockjit_vllm._origins import Watcher
from blockjit_vllm._stand_in import StandIn
from safetensors.torch import save_file
from stored_models import fp8, nvfp4


def store(folder, format, **shapes):
    """Writes a layer for each shape. Returns their stand-ins and their values, by name."""
    tensors, values = {}, {}
    for index, (name, shape) in enumerate(shapes.items()):
        weight = torch.randn(shape) * (1 + index)
        if format == "nvfp4":
            codes, scales, decode, values[name] = nvfp4(weight)
            own = {"weight_scale": scales, "weight_scale_2": decode}
            own["input_scale"] = torch.tensor(0.002)
        else:
            codes, scales, values[name] = fp8(weight, *((128, 128) if format == "blocks" else ()))
            own = {"weight_scale_inv": scales}
            if format == "tensor":
                own = {"weight_scale": scales.squeeze(), "input_scale": torch.tensor(0.01 + index)}
        tensors |= {f"{name}.{suffix}": each for suffix, each in (own | {"weight": codes}).items()}
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(NVFP4 if format == "nvfp4" else "{}")
    stand_ins = {
        each.layer: StandIn.of(
            each, torch.float32, functools.partial(each.dequantize, torch.float32)
        )
        for each in stored_tensors(folder)
    }
    return stand_ins, values


NVFP4 = '{"quantization_config": {"quant_method": "modelopt", "quant_algo": "NVFP4"}}'


def load(code, shape, stand_ins, values):
    """Runs `code(weight, **tensors)` on the stand-ins for its `Origins`, and on the values for the
    weight that it should make."""
    weight, expected, watcher = torch.empty(shape), torch.empty(shape), Watcher()
    watcher.watch(weight)
    with watcher:
        code(weight, **stand_ins)
    code(expected, **values)
    return watcher.origins_of(weight), expected
