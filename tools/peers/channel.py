"""A Python peer's end of the socket to blockjit-peers, which starts it.

Standard input is that socket, and carries raw little-endian arrays. The peer first answers one f64:
1 if it can run the layer, and otherwise 0. The weights then arrive, and it answers 1 again once it
has loaded them.
"""

import importlib
import os
import socket
import struct
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

import torch
from torch import Tensor


def vllm_ops() -> ModuleType:
    """Loads vLLM's kernels into `torch.ops._C`, with its usage reports off."""
    os.environ.update(VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1")
    return importlib.import_module("vllm._custom_ops")


def warm_up(call: Callable[[], object]) -> None:
    """Keeps the peer's threads busy until they are spread over the cores, as ours are."""
    end = time.perf_counter() + 0.02
    while time.perf_counter() < end:
        call()


@dataclass
class Weights:
    codes: Tensor
    scales: Tensor
    """Empty for bf16."""


class Channel:
    def __init__(self) -> None:
        self.socket = socket.socket(fileno=0)

    def start(self, peer: str, refusal: str | None) -> None:
        """Ends the process if there is a refusal."""
        if refusal:
            print(f"\n{peer} is left out: {refusal}.", flush=True)
            self.answer(0)
            raise SystemExit
        self.answer(1)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # The peers print as they load.

    def receive(self, dtype: torch.dtype, *shape: int) -> Tensor:
        tensor = torch.empty(shape, dtype=dtype)
        rest = tensor.view(torch.uint8).view(-1).numpy().data
        while rest:
            count = self.socket.recv_into(rest)
            if count == 0:
                raise SystemExit
            rest = rest[count:]
        return tensor

    def receive_weights(self, format: str, n: int, k: int, *stack: int) -> Weights:
        if format == "bf16":
            return Weights(self.receive(torch.bfloat16, *stack, n, k), torch.empty(0))
        if format == "fp8":
            codes = self.receive(torch.float8_e4m3fn, *stack, n, k)
            return Weights(codes, self.receive(torch.float32, *stack, -(-n // 128), -(-k // 128)))
        dtype, width = (
            (torch.float8_e8m0fnu, 32) if format == "mxfp4" else (torch.float8_e4m3fn, 16)
        )
        codes = self.receive(torch.uint8, *stack, n, k // 2)
        return Weights(codes, self.receive(dtype, *stack, n, k // width))

    def answer(self, number: float) -> None:
        self.socket.sendall(struct.pack("<d", number))

    def answer_floats(self, tensor: Tensor) -> None:
        self.socket.sendall(tensor.float().contiguous().numpy().data)
