"""The forms that Triton does not emit, from the wrappers of CUTLASS and CCCL."""

import re
from pathlib import Path

import pytest
import torch
from nvrtc import compile_to_ptx, cutlass_includes
from simulated_driver import Card


@pytest.fixture(scope="module")
def kernels():
    """A module for each kernel, so that no kernel's instructions count unless it has run."""
    source = Path(__file__).with_name("cutlass_kernels.cuh").read_text()
    ptx = compile_to_ptx(source, "sm_90a", cutlass_includes())
    head, *bodies = re.split(r"(?=\.visible \.entry)", ptx)
    return {re.search(r"entry (\w+)", body)[1]: head + body for body in bodies}


def words(*shape):
    return torch.randint(1 << 20, shape, dtype=torch.int32)


def test_a_pipeline_multicasts_and_releases_across_a_cluster(kernels):
    boxes, out = words(5 * 4, 32), words(2, 128)
    with Card(90) as card:
        parameters = [card.tensor_map(boxes, (2, 32)), card.upload(out)]
        card.run(kernels["pipeline"], "pipeline", parameters, threads=160, blocks=2)
    assert torch.equal(out, boxes.view(5, 128).sum(0) * torch.tensor([[1], [2]]))


def test_boxes_and_plain_bytes_report_to_one_mbarrier(kernels):
    rows, out = words(4, 32), words(4, 32)
    with Card(90) as card:
        parameters = [card.tensor_map(rows, (1, 32)), card.upload(rows), card.upload(out)]
        card.run(kernels["gather"], "gather", parameters, threads=32)
    assert torch.equal(out, rows.flip(0))


def test_blocks_store_into_one_another(kernels):
    sent, out = words(3, 128), words(3, 128)
    with Card(90) as card:
        parameters = [card.upload(sent), card.upload(out)]
        card.run(kernels["rotate"], "rotate", parameters, threads=32, blocks=3)
    assert torch.equal(out, sent.roll(1, 0))
