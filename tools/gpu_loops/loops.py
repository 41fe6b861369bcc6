"""Finds a GEMM's main loop over K, and lists what a warp runs in one turn of it.

The main loop is the innermost that both multiplies on the tensor cores and fetches operands or
waits for them. A turn is one in the middle of K:

- A loop inside it runs as often as its counter says, and a wait succeeds at the first try.
- Code that a branch may skip is run, such as the loads that the last turns leave out.
- Of two alternatives it takes the one that multiplies more, and then the shorter. The other is
  for ragged edges or strided scales.
"""

import graphlib
from collections.abc import Iterable
from dataclasses import dataclass

from constants import Constants
from sass import Block, Instruction

LOADS = ("LDG", "LDGSTS", "UTMALDG", "UBLKCP")
MOST_TRIPS = 256


class UncountableError(Exception):
    """The listing does not show how many instructions run."""


@dataclass
class Loop:
    head: Block
    blocks: set[Block]

    @property
    def code(self) -> list[Instruction]:
        return [each for block in self.blocks for each in block.code]


def multiply_adds(code: Iterable[Instruction]) -> int:
    return sum(each.multiply_adds for each in code)


def reachable(edges: dict[Block, list[Block]], start: Block, avoiding: Block | None) -> set[Block]:
    found: set[Block] = set()
    waiting = [start]
    while waiting:
        block = waiting.pop()
        if block not in found and block is not avoiding:
            found.add(block)
            waiting += edges[block]
    return found


def loops_of(kernel: list[Block]) -> list[Loop]:
    """A jump to a block closes a loop if every way to the jump leads through that block."""
    forward = {block: block.successors for block in kernel}
    live = reachable(forward, kernel[0], None)
    backward = {block: [each for each in live if block in forward[each]] for block in kernel}
    loops = []
    for head in kernel:
        ends = set(backward[head]) - reachable(forward, kernel[0], head)
        if ends:
            loops.append(Loop(head, {head}.union(*(reachable(backward, e, head) for e in ends))))
    return loops


def ends_in_a_wait(block: Block) -> bool:
    polled = {each.operands[0] for each in block.code if each.polls_a_barrier}
    return any(condition.lstrip("!") in polled for condition in block.code[-1].conditions)


class Turns:
    """The ways through the loops of one kernel."""

    def __init__(self, kernel: list[Block]) -> None:
        self.loops = loops_of(kernel)

    def one_turn(self, loop: Loop) -> list[Instruction] | None:
        """None if every way through it has an inner loop whose trips are unknown."""
        inner = {each.head: each for each in self.loops if each.blocks < loop.blocks}
        edges = self._edges(loop, inner)
        arrivals: dict[Block, list[list[Instruction]]] = {block: [] for block in edges}
        arrivals[loop.head].append([])
        turns = []
        for block in reversed(list(graphlib.TopologicalSorter(edges).static_order())):
            if not arrivals[block]:
                continue
            before = best_of(arrivals[block])
            own = self._all_trips(inner[block], before) if block in inner else block.code
            if own is None:
                continue
            for following in edges[block]:
                arrivals[following].append(before + own)
            if loop.head in exits_of(block, inner):
                turns.append(before + own)
        return best_of(turns) if turns else None

    @staticmethod
    def _edges(loop: Loop, inner: dict[Block, Loop]) -> dict[Block, list[Block]]:
        """The ways forward, with each inner loop as one block, and none that only skips code."""
        body = loop.blocks - {loop.head}
        edges = {
            block: [each for each in exits_of(block, inner) if each in body]
            for block in loop.blocks
        }

        def skips(block: Block, to: Block) -> bool:
            others = (each for each in edges[block] if each is not to)
            return not ends_in_a_wait(block) and any(
                to in reachable(edges, e, None) for e in others
            )

        return {block: [to for to in edges[block] if not skips(block, to)] for block in edges}

    def _all_trips(self, loop: Loop, before: list[Instruction]) -> list[Instruction] | None:
        """None if the constants that were set `before` it do not decide when it ends."""
        if ends_in_a_wait(loop.head) and len(loop.blocks) <= 2:
            return loop.head.code
        turn = self.one_turn(loop)
        if turn is None:
            return None
        leaves_if_taken = {
            id(block.code[-1]): block.jumps_to not in loop.blocks
            for block in loop.blocks
            if not loop.blocks.issuperset(block.successors)
        }
        constants = Constants()
        for instruction in before:
            constants.run(instruction)
        ran = []
        for instruction in turn * MOST_TRIPS:
            ran.append(instruction)
            constants.run(instruction)
            if id(instruction) in leaves_if_taken:
                values = [constants.value(each) for each in instruction.conditions]
                if None in values:
                    return None
                if all(values) == leaves_if_taken[id(instruction)]:
                    return ran
        return None


def exits_of(block: Block, inner: dict[Block, Loop]) -> list[Block]:
    """Where a block leads, or the whole of the inner loop that it starts."""
    if block not in inner:
        return block.successors
    inside = inner[block].blocks
    return list({to for each in inside for to in each.successors} - inside)


def best_of(ways: list[list[Instruction]]) -> list[Instruction]:
    return min(ways, key=lambda way: (-multiply_adds(way), len(way)))


def innermost(loops: list[Loop]) -> list[Loop]:
    return [loop for loop in loops if not any(other.blocks < loop.blocks for other in loops)]


def main_turn(kernel: list[Block]) -> list[Instruction]:
    turns = Turns(kernel)
    fed = [
        loop
        for loop in turns.loops
        if multiply_adds(loop.code)
        and any(each.name in LOADS or each.polls_a_barrier for each in loop.code)
    ]
    if not fed:
        raise UncountableError("no loop both fetches operands and multiplies on the tensor cores")
    turn = turns.one_turn(max(innermost(fed), key=lambda loop: multiply_adds(loop.code)))
    if turn is None or not multiply_adds(turn):
        raise UncountableError("a loop inside the main loop has no constant trip count")
    return turn


def loader_lengths(kernel: list[Block]) -> list[int | None]:
    """The length of a turn of each loop in which other warps wait for a free stage and fill it.

    It is None for a turn whose work depends on the thread.
    """
    turns = Turns(kernel)
    loaders = [
        loop
        for loop in turns.loops
        if not multiply_adds(loop.code)
        and any(each.name in LOADS for each in loop.code)
        and any(each.polls_a_barrier for each in loop.code)
    ]
    return [len(turn) if (turn := turns.one_turn(loop)) else None for loop in innermost(loaders)]
