"""Checkpoints that are quantized in plain PyTorch, each with the model that it stands for."""

import json

import plain
import torch
from blockjit import nn
from safetensors.torch import load_file, save_file
from small_models import loader_of, small_model

TOKENS = torch.arange(3, 40)[None]
BLOCKS = {"quant_method": "fp8", "weight_block_size": [128, 128]}


def fp8(weight, rows=None, cols=None):
    """Codes, scales and values. Scales differ widely, so that a misplaced one shows."""
    n, k = weight.shape[-2:]
    rows, cols = rows or n, cols or k
    grid = (*weight.shape[:-2], -(-n // rows), -(-k // cols))
    scales = weight.abs().max() / 448 * (3 * torch.rand(grid)).exp2()
    spread = scales.repeat_interleave(rows, -2).repeat_interleave(cols, -1)[..., :n, :k]
    codes = (weight / spread).clamp(-448, 448).to(plain.E4M3)
    return codes, scales, codes.float() * spread


def nvfp4(weight):
    """Codes, scales, the decode scale and values."""
    encode = 2688 / weight.abs().max()
    codes, scales = plain.quantize_fp4(weight.contiguous(), 16, encode)
    values = plain.fp4_values(codes, scales, 16, 1 / encode)
    return codes, scales.view(plain.E4M3).view(*codes.shape[:-1], -1), 1 / encode, values


def in_blocks(name, weight):
    codes, scales, values = fp8(weight, 128, 128)
    return {name: codes, f"{name}_scale_inv": scales}, values


def logits(model):
    with torch.no_grad():
        return model(input_ids=TOKENS).logits


class StoredModel:
    """A small model's `config` and `tensors`, as transformers saves them, for a test to change."""

    def __init__(self, folder, kind="llama", **changes):
        self.folder, self.loader = folder, loader_of(kind)
        model = small_model(kind, **changes).float()
        for name, parameter in model.named_parameters():
            if name.endswith("bias"):
                parameter.data.normal_(std=0.05)
        model.save_pretrained(folder)
        self.config = json.loads((folder / "config.json").read_text())
        saved = load_file(folder / "model.safetensors")
        self.values = {name: each.clone() for name, each in saved.items()}
        self.tensors, self.scheme = dict(self.values), BLOCKS

    def quantize(self, encode=in_blocks, endings=("_proj.weight",)):
        """`encode(name, weight)` gives the tensors that replace a weight, and their values."""
        for name in [name for name in self.values if name.endswith(endings)]:
            del self.tensors[name]
            tensors, self.values[name] = encode(name, self.values[name])
            self.tensors |= tensors
        return self

    def _write(self, folder, tensors, config):
        folder.mkdir(exist_ok=True)
        dense = {name: each.contiguous().clone() for name, each in tensors.items()}
        save_file(dense, folder / "model.safetensors", {"format": "pt"})
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    def write(self):
        scheme = {"quantization_config": self.scheme} if self.scheme else {}
        return self._write(self.folder, self.tensors, self.config | scheme)

    def load(self, **options):
        return nn.load_model(self.write(), model_class=self.loader, **options)

    def reference(self):
        """transformers' own model, from the values."""
        return self.loader.from_pretrained(
            self._write(self.folder / "values", self.values, self.config)
        )

    def check(self, reference=None):
        """Loads it, compares the logits, and returns the names of its quantized modules."""
        model = self.load()
        plain.assert_near(logits(model), logits(reference or self.reference()))
        quantized = nn.Linear | nn.Experts
        return [name for name, each in model.named_modules() if isinstance(each, quantized)]
