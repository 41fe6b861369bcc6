"""Hopper's pipelines in Gluon, Triton's explicit dialect.

We choose the steps, and Triton chooses their instructions, operands and lanes.
"""

import torch
from simulated_launch import Tiled, launch
from test_simulator import product, small_integers
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.ampere import async_copy
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

FP8 = torch.float8_e4m3fn
STAGES = gl.constexpr(2)
STEPS = gl.constexpr(5)
# Each of two blocks has half of the rows.
SPLIT_SUMS = gl.constexpr(gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 32], [[1, 0]]))


@gluon.jit
def store_tile(out, tile):
    rows = gl.arange(0, tile.shape[0], gl.SliceLayout(1, tile.type.layout))[:, None]
    cols = gl.arange(0, tile.shape[1], gl.SliceLayout(0, tile.type.layout))[None, :]
    gl.store(out + rows * tile.shape[1] + cols, tile)


@gluon.jit
def produce(a, b, a_ring, b_ring, full, empty):
    for step in range(STEPS):
        stage = step % STAGES
        mbarrier.wait(empty.index(stage), step // STAGES & 1 ^ 1)
        mbarrier.expect(full.index(stage), a.block_type.nbytes + b.block_type.nbytes)
        tma.async_copy_global_to_shared(a, [0, step * 128], full.index(stage), a_ring.index(stage))
        tma.async_copy_global_to_shared(b, [0, step * 128], full.index(stage), b_ring.index(stage))


@gluon.jit
def consume(out, a_ring, b_ring, full, empty):
    total = gl.zeros((64, 64), gl.float32, gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 32]))
    for step in range(STEPS):
        stage = step % STAGES
        mbarrier.wait(full.index(stage), step // STAGES & 1)
        total = hopper.warpgroup_mma(
            a_ring.index(stage), b_ring.index(stage).permute((1, 0)), total
        )
        mbarrier.arrive(empty.index(stage))
    store_tile(out, total)


@gluon.jit
def specialized(a, b, out):
    a_ring = gl.allocate_shared_memory(a.dtype, [STAGES, 64, 128], a.layout)
    b_ring = gl.allocate_shared_memory(b.dtype, [STAGES, 64, 128], b.layout)
    full, empty = mbarrier.allocate_mbarrier(STAGES), mbarrier.allocate_mbarrier(STAGES)
    for stage in gl.static_range(STAGES):
        mbarrier.init(full.index(stage), 1)
        mbarrier.init(empty.index(stage), 1)
    hopper.fence_async_shared()
    gl.warp_specialize(
        [
            (consume, (out, a_ring, b_ring, full, empty)),
            (produce, (a, b, a_ring, b_ring, full, empty)),
        ],
        [1],
        [40],
    )


@gluon.jit
def multicast(a, b, out):
    a_tile = gl.allocate_shared_memory(a.dtype, [128, 128], a.layout)
    b_tile = gl.allocate_shared_memory(b.dtype, [64, 128], b.layout)
    full = mbarrier.allocate_mbarrier()
    mbarrier.init(full, 1)
    mbarrier.sync_cluster_init()
    mbarrier.expect(full, 2 * 64 * 128)
    tma.async_copy_global_to_shared(a, [0, 0], full, a_tile)
    tma.async_copy_global_to_shared(b, [0, 0], full, b_tile, multicast=True)
    mbarrier.wait(full, 0)
    total = gl.zeros((128, 64), gl.float32, SPLIT_SUMS)
    store_tile(out, hopper.warpgroup_mma(a_tile, b_tile.permute((1, 0)), total))


@gluon.jit
def copy_through_mbarrier(source, out):
    spread: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    gathered: gl.constexpr = gl.BlockedLayout([4], [32], [4], [0])
    words = gl.allocate_shared_memory(gl.float32, [512], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    full = mbarrier.allocate_mbarrier()
    mbarrier.init(full, 1)
    index = gl.arange(0, 512, spread)
    async_copy.async_copy_global_to_shared(words, source + index, index < 500)
    async_copy.mbarrier_arrive(full)
    gl.barrier()
    mbarrier.arrive(full)
    mbarrier.wait(full, 0)
    gl.store(out + gl.arange(0, 512, gathered), words.load(gathered))


def swizzled(cluster_layout=()):
    return gl.NVMMASharedLayout(128, 8, cga_layout=list(cluster_layout))


def test_a_producer_warp_feeds_a_warpgroup_that_has_taken_its_registers():
    a, b = (small_integers(64, FP8, 128 * STEPS.value) for _ in range(2))
    out = torch.empty(64, 64)
    tiles = [Tiled(each, (64, 128), swizzled()) for each in (a, b)]
    ptx = launch(specialized, 90, [*tiles, out])
    assert all(name in ptx for name in ("setmaxnreg.inc", "setmaxnreg.dec"))
    assert torch.equal(out.double(), product(a, b))


def test_a_cluster_shares_an_operand_by_multicast():
    a, b, out = small_integers(128, FP8, 128), small_integers(64, FP8, 128), torch.empty(128, 64)
    tiles = [Tiled(a, (128, 128), swizzled([[1, 0]])), Tiled(b, (64, 128), swizzled([[0, 0]]))]
    ptx = launch(multicast, 90, [*tiles, out], blocks=2)
    assert all(name in ptx for name in ("multicast::cluster", "barrier.cluster.arrive.relaxed"))
    assert torch.equal(out.double(), product(a, b))


def test_asynchronous_copies_hold_an_mbarrier_open():
    source, out = torch.randn(512), torch.empty(512)
    assert "cp.async.mbarrier.arrive" in launch(copy_through_mbarrier, 90, [source, out])
    assert torch.equal(out, torch.cat([source[:500], torch.zeros(12)]))
