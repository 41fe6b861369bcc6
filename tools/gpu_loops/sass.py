"""Reads the kernels of an nvdisasm listing, as blocks of instructions."""

import itertools
import math
import re
from dataclasses import dataclass, field

KERNEL = re.compile(r"^\.text\.(\w+):\n(.*?)(?=^//-|\Z)", re.M | re.S)
LABEL = re.compile(r"(\S+):")
INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]+\*/\s+(?:@(!?\w+)\s+)?([\w.]+)\s*(.*?)\s*;")
# mma.sync's shapes are written as one number, such as 16832, and wgmma's as 64x128x32.
WARP_MMA = re.compile(r"[HQO]MMA(?:\.SF)?\.(16)(8)(\d+)")
WARPGROUP_MMA = re.compile(r"[HQ]GMMA\.(\d+)x(\d+)x(\d+)")
WARPS_IN_A_WARPGROUP = 4


@dataclass(frozen=True)
class Instruction:
    guard: str | None
    opcode: str
    operands: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.opcode.partition(".")[0]

    @property
    def multiply_adds(self) -> int:
        """One warp's share of them on the tensor cores, or 0 for any other instruction."""
        if shape := WARP_MMA.match(self.opcode):
            return math.prod(map(int, shape.groups()))
        # ptxas closes some groups of wgmma with an empty one, which writes to RZ.
        if (shape := WARPGROUP_MMA.match(self.opcode)) and self.operands[0] != "RZ":
            return math.prod(map(int, shape.groups())) // WARPS_IN_A_WARPGROUP
        return 0

    @property
    def target(self) -> str | None:
        """The label that it jumps to. ptxas writes some long jumps as calls that never return."""
        # BRA.DIV is taken only by a warp that has diverged.
        if self.name not in ("BRA", "CALL") or self.opcode.startswith("BRA.DIV"):
            return None
        label = re.search(r"`\((\.L\w+)\)", self.operands[-1])
        return label[1] if label else None

    @property
    def conditions(self) -> list[str]:
        """The predicates that must all hold for a jump or an exit to be taken."""
        return ([self.guard] if self.guard else []) + list(self.operands[:-1])

    @property
    def may_leave(self) -> bool:
        return self.target is not None or self.name in ("EXIT", "RET")

    @property
    def polls_a_barrier(self) -> bool:
        return ".TRYWAIT" in self.opcode


@dataclass(eq=False)
class Block:
    """Instructions that always run together."""

    code: list[Instruction] = field(default_factory=list)
    jumps_to: "Block | None" = field(default=None, repr=False)
    falls_to: "Block | None" = field(default=None, repr=False)

    @property
    def successors(self) -> list["Block"]:
        return [block for block in (self.falls_to, self.jumps_to) if block]


def blocks_of(text: str) -> list[Block]:
    blocks = [Block()]
    labelled = {}
    for line in text.splitlines():
        if label := LABEL.fullmatch(line.strip()):
            if blocks[-1].code:
                blocks.append(Block())
            labelled[label[1]] = blocks[-1]
        elif parts := INSTRUCTION.match(line):
            operands = tuple(re.findall(r"[^,\s][^,]*", parts[3].replace(".reuse", "")))
            blocks[-1].code.append(Instruction(parts[1], parts[2], operands))
            if blocks[-1].code[-1].may_leave:
                blocks.append(Block())
    for block, following in itertools.pairwise(blocks):
        last = block.code[-1]
        block.jumps_to = labelled[last.target] if last.target else None
        block.falls_to = following if last.conditions or not last.may_leave else None
    return blocks


def kernels_of(listing: str) -> dict[str, list[Block]]:
    """Each kernel's blocks, its entry first."""
    return {name: blocks_of(text) for name, text in KERNEL.findall(listing)}


def registers_of(kernel: list[Block]) -> int:
    """One more than the highest that it names. The declared count is blind to `setmaxnreg`."""
    operands = " ".join(" ".join(each.operands) for block in kernel for each in block.code)
    return 1 + max(map(int, re.findall(r"\bR(\d+)", operands)), default=-1)


def spills_of(kernel: list[Block]) -> int:
    """Its loads and stores of local memory."""
    return sum(each.name in ("LDL", "STL") for block in kernel for each in block.code)
