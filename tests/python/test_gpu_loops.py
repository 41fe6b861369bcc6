"""The counts of './run bench-gpu-loops', on listings and sizes where they can be made by hand."""

import importlib
import sys

import plain
import pytest

sys.path.append(str(plain.ROOT / "tools/gpu_loops"))
loops, sass, traffic = map(importlib.import_module, ["loops", "sass", "traffic"])

MMA = "HMMA.16816.F32.BF16 R8, R12, R16, R8"
COPY = "LDGSTS.E.BYPASS.128 [R1], [R2.64]"
POLL = "SYNCS.PHASECHK.TRANS64.TRYWAIT P1, [UR6], R6"


def listing(text, name="multiply"):
    """In nvdisasm's form, from instructions and labels with ';' between them."""
    lines = [f"//---- .text.{name}", f".text.{name}:"]
    for index, line in enumerate(each.strip() for each in text.split(";")):
        line = line.replace("->", "`(.L_") + ")" * ("->" in line)
        lines.append(f".L_{line}" if line.endswith(":") else f"  /*{16 * index:04x}*/ {line} ;")
    return "\n".join(lines) + "\n"


def kernel(text):
    return sass.kernels_of(listing(text))["multiply"]


def turn(text):
    return [each.name for each in loops.main_turn(kernel(text))]


@pytest.mark.parametrize(
    ("instruction", "count"),
    [
        (MMA, 16 * 8 * 16),
        ("HMMA.1688.F32 R8, R12, R16, R8", 16 * 8 * 8),
        ("QMMA.16832.F32.E4M3.E4M3 R8, R12.ROW, R16.COL, RZ", 16 * 8 * 32),
        ("OMMA.SF.16864.F32.E2M1.E2M1.UE4M3.4X R8, R12, R16, R8, R0, R1, URZ", 16 * 8 * 64),
        ("QGMMA.64x128x32.F32.E4M3.E4M3 R24, gdesc[UR20], RZ, !UPT", 16 * 128 * 32),
        ("HGMMA.64x8x16.F16 RZ, gdesc[URZ], RZ, !UPT, gsb0", 0),
        ("HFMA2.MMA R5, -RZ, RZ, 0, 0", 0),
    ],
)
def test_an_instruction_counts_for_one_warps_multiply_adds(instruction, count):
    assert kernel(instruction)[0].code[0].multiply_adds == count


def test_the_main_loop_is_neither_the_prologue_nor_the_loop_over_tiles():
    assert turn(
        f"""tile:; fill:; {COPY}; @P0 BRA ->fill;
        k:; {COPY}; {MMA}; @P0 BRA ->k;
        STG.E [R2.64], R8; @P2 BRA ->tile; EXIT"""
    ) == ["LDGSTS", "HMMA", "BRA"]


def test_a_call_to_a_label_is_a_jump_and_one_to_a_function_returns():
    assert turn(
        f"""k:; {COPY}; CALL.REL.NOINC `($divide); {MMA}; @P0 CALL.REL.NOINC ->end; BRA ->k;
        end:; EXIT"""
    ) == ["LDGSTS", "CALL", "HMMA", "CALL", "BRA"]


@pytest.mark.parametrize(
    ("start", "count", "trips"),
    [
        ("MOV R3, RZ", "IADD3 R3, R3, 0x1, RZ; ISETP.NE.AND P0, PT, R3.reuse, 0x4, PT", 4),
        ("CS2R R2, SRZ", "VIADD R3, R3, 0x20; ISETP.LT.U32.AND P0, PT, R3, 0x60, PT", 3),
        ("IMAD.MOV.U32 R3, RZ, RZ, 0x5", "IADD R3, R3, -0x1; ISETP.GT.AND P0, PT, R3, RZ, PT", 5),
        (
            "PLOP3.LUT P1, PT, PT, PT, PT, 0x80, 0x0",
            "PLOP3.LUT P0, PT, P1, PT, PT, 0x80, 0x0; PLOP3.LUT P1, PT, PT, PT, PT, 0x8, 0x0",
            2,
        ),
    ],
)
def test_a_nested_loop_counts_for_each_trip(start, count, trips):
    ran = turn(f"k:; {COPY}; {start}; slab:; {MMA}; {count}; @P0 BRA ->slab; @P2 BRA ->k; EXIT")
    assert (ran.count("HMMA"), len(ran)) == (trips, 3 + 4 * trips)


def test_the_trips_of_two_nested_loops_multiply():
    ran = turn(
        f"""k:; {COPY}; UMOV UR4, URZ; block:; MOV R3, RZ;
        slab:; {MMA}; IADD3 R3, R3, 0x1, RZ; ISETP.NE.AND P0, PT, R3, 0x3, PT; @P0 BRA ->slab;
        UIADD3 UR4, UPT, UPT, UR4, 0x1, URZ; UISETP.NE.AND UP0, UPT, UR4, 0x2, UPT;
        BRA.U UP0, ->block; @P2 BRA ->k; EXIT"""
    )
    assert (ran.count("HMMA"), len(ran)) == (6, 3 + 2 * (4 + 3 * 4))


@pytest.mark.parametrize("start", ["S2R R3, SR_TID.X", "MOV R3, RZ; LDS.128 R0, [R9]"])
def test_a_nested_loop_of_unknown_trips_is_refused(start):
    with pytest.raises(loops.UncountableError, match="no constant trip count"):
        turn(
            f"""k:; {COPY}; {start}; slab:; {MMA}; IADD3 R3, R3, 0x1, RZ;
            ISETP.LT.AND P0, PT, R3, 0x4, PT; @P0 BRA ->slab; @P2 BRA ->k; EXIT"""
        )


def test_a_kernel_with_no_main_loop_is_refused():
    with pytest.raises(loops.UncountableError, match="no loop"):
        turn(f"{COPY}; {MMA}; EXIT")


def test_code_that_may_be_skipped_counts_and_so_does_the_shorter_alternative():
    assert turn(
        f"""k:; @P0 BRA ->copied; {COPY}; copied:;
        @P1 BRA ->ragged; LDG.E R4, [R2.64]; BRA ->loaded;
        ragged:; NOP; NOP; NOP; loaded:; {MMA}; @P2 BRA ->k; EXIT"""
    ) == ["BRA", "LDGSTS", "BRA", "LDG", "BRA", "HMMA", "BRA"]


@pytest.mark.parametrize(
    "text",
    [
        f"k:; NOP; wait:; {POLL}; @!P1 BRA ->wait; {MMA}; @P0 BRA ->k; EXIT",
        f"""k:; NOP; {POLL}; @!P1 BRA ->retry; ready:; {MMA}; @P0 BRA ->k; EXIT;
        retry:; {POLL}; @!P1 BRA ->retry; BRA ->ready""",
    ],
)
def test_a_wait_succeeds_at_the_first_try(text):
    assert turn(text) == ["NOP", "SYNCS", "BRA", "HMMA", "BRA"]


def test_the_loop_of_a_loading_warp_is_counted_apart():
    both = kernel(
        f"""@P3 BRA ->k; load:; NOP; free:; {POLL}; @!P1 BRA ->free; UTMALDG.2D [UR8], [UR4];
        @P0 BRA ->load; EXIT;
        k:; NOP; full:; {POLL}; @!P1 BRA ->full; {MMA}; {MMA}; @P0 BRA ->k; EXIT"""
    )
    assert (len(loops.main_turn(both)), loops.loader_lengths(both)) == (6, [5])


def test_registers_and_spills_are_each_kernels_own():
    kernels = sass.kernels_of(
        listing("STL [R1], R40; LDL R7, [R1]; UMOV UR60, URZ; EXIT")
        + listing("MOV R2, RZ; EXIT", "multiply_packed")
    )
    found = {
        name: (sass.registers_of(each), sass.spills_of(each)) for name, each in kernels.items()
    }
    assert found == {"multiply": (41, 2), "multiply_packed": (3, 0)}


@pytest.mark.parametrize(
    ("variant", "sizes", "least"),
    [
        ("swap-128x256", "m=40 n=512", 2 * 40 * 2048 + 2 * 256 * (512 + 64)),
        ("swap-32x64-k2-pair", "m=32 n=128", 32 * 2048 + 2 * 64 * (512 + 64)),
    ],
)
def test_traffic_is_sampled_on_two_tiles(variant, sizes, least):
    rest = "k=1024 a=bf16 b=nvfp4:swizzled out=bf16"
    sample = traffic.sample_of(f"gemm m=40 n=4096 {rest}", variant)
    assert (sample.spec, sample.least_bytes) == (f"gemm {sizes} {rest} variant={variant}", least)
