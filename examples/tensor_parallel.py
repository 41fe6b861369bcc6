"""Shares an FP8 MLP among ranks, and compares it with one process.

torchrun --standalone --nproc-per-node 2 examples/tensor_parallel.py
"""

import json
import sys

import blockjit
import torch
import torch.distributed as distributed

FORMAT, BLOCK = "e4m3:128x128", 128
HIDDEN, INNER = 512, 2048


def main() -> None:
    distributed.init_process_group("gloo")
    rank, ranks = distributed.get_rank(), distributed.get_world_size()
    torch.manual_seed(0)
    up = blockjit.nn.Linear.from_float(torch.nn.Linear(HIDDEN, INNER, bias=False), FORMAT)
    down = blockjit.nn.Linear.from_float(torch.nn.Linear(INNER, HIDDEN, bias=False), FORMAT)
    x = torch.randn(8, HIDDEN)

    # Each rank takes whole blocks, so codes and scales are cut alike, and neither is copied.
    blocks = slice(INNER // BLOCK * rank // ranks, INNER // BLOCK * (rank + 1) // ranks)
    mine = slice(blocks.start * BLOCK, blocks.stop * BLOCK)
    my_up = blockjit.nn.Linear(up.weight[mine], up.scales[blocks], FORMAT)
    my_down = blockjit.nn.Linear(down.weight[:, mine], down.scales[:, blocks], FORMAT)
    y = my_down(my_up(x).relu())
    distributed.all_reduce(y)

    whole = down(up(x).relu())
    error = float((y - whole).norm() / whole.norm())
    report = {"rank": rank, "error": error, "compiled": blockjit.cache_counts().compiled}
    sys.stdout.write(json.dumps(report) + "\n")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
