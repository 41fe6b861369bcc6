"""Lists the instructions that one task of an Arm GEMM runs, by following its integer registers.

llvm-mca cannot follow a branch, so it is given this list. Memory that the task has not written
reads as 1. So the call has one row, its weights are packed, and the bytes of their scales are
consecutive. Whatever comes from a vector register reads as 0, so no scale is a NaN.
"""

import re
from collections.abc import Callable

MOST_INSTRUCTIONS = 1_000_000
INTEGER_REGISTER = re.compile(r"[xw](\d+|zr)|sp")
ARITHMETIC: dict[str, Callable[..., int]] = {
    "mov": lambda a: a,
    "mvn": lambda a: ~a,
    "neg": lambda a: -a,
    "adrp": lambda a: a,
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "and": lambda a, b: a & b,
    "bic": lambda a, b: a & ~b,
    "orr": lambda a, b: a | b,
    "eor": lambda a, b: a ^ b,
    "lsl": lambda a, b: a << b,
    "lsr": lambda a, b: a >> b,
    "mul": lambda a, b: a * b,
    "umulh": lambda a, b: a * b >> 64,
    "madd": lambda a, b, c: c + a * b,
    "msub": lambda a, b, c: c - a * b,
    "ubfx": lambda a, first, bits: a >> first & (1 << bits) - 1,
    "ubfiz": lambda a, first, bits: (a & (1 << bits) - 1) << first,
    "fmov": lambda _: 0,
    "umov": lambda _: 0,
}


class Machine:
    def __init__(self) -> None:
        self.registers = {"p": 1 << 40, "0": 1 << 50}  # The stack, and the call's arguments.
        self.memory: dict[int, int] = {}
        self.compared = (0, 0)

    def read(self, operand: str) -> int:
        if INTEGER_REGISTER.fullmatch(operand):
            return self.registers.get(operand[1:], 0) % (1 << (32 if operand[0] == "w" else 64))
        return int(operand.lstrip("#"), 0) if operand[0] in "#0" else 0

    def write(self, register: str, value: int) -> None:
        if INTEGER_REGISTER.fullmatch(register) and register[1:] != "zr":
            self.registers[register[1:]] = value % (1 << (32 if register[0] == "w" else 64))

    def values(self, operands: list[str]) -> list[int]:
        """A shift is applied to the operand before it."""
        found: list[int] = []
        for operand in operands:
            if operand.startswith(("lsl ", "lsr ")):
                found[-1] = ARITHMETIC[operand[:3]](found[-1], self.read(operand[4:]))
            else:
                found.append(self.read(operand))
        return found

    def holds(self, condition: str) -> bool:
        a, b = self.compared
        unsigned = {
            "eq": a == b,
            "ne": a != b,
            "lo": a < b,
            "hs": a >= b,
            "hi": a > b,
            "ls": a <= b,
        }
        a, b = ((each + (1 << 63)) % (1 << 64) for each in (a, b))
        return (unsigned | {"lt": a < b, "ge": a >= b, "gt": a > b, "le": a <= b})[condition]

    def access_memory(self, name: str, operands: str) -> None:
        registers, place, after = re.split(r", \[|\](?=$|!|, [#x])", operands)
        base, *_ = parts = place.split(", ")
        address = sum(self.values(parts))
        for index, register in enumerate(registers.split(", ")):
            at = address + index * (4 if register[0] == "w" else 8)
            if name.startswith("ld"):
                self.write(register, self.memory.get(at, 1))
            elif INTEGER_REGISTER.fullmatch(register):
                self.memory[at] = self.read(register)
        if after:
            self.write(base, address + (0 if after == "!" else self.read(after[2:])))

    def compute(self, name: str, operands: list[str]) -> None:
        to = operands[0]
        if name in ("csel", "csinc"):
            first, second = self.values(operands[1:3])
            self.write(to, first if self.holds(operands[3]) else second + (name == "csinc"))
        elif name == "cset":
            self.write(to, self.holds(operands[1]))
        elif name == "movk":
            mask = self.values(["#0xffff", *operands[2:]])[0]
            self.write(to, self.read(to) & ~mask | self.values(operands[1:])[0])
        elif name in ("cmp", "cmn", "subs", "adds"):
            a, b = self.values(operands if name.startswith("cm") else operands[1:])
            self.compared = (a, b if name in ("cmp", "subs") else -b % (1 << 64))
            if name.endswith("s"):
                self.write(to, ARITHMETIC[name[:3]](a, b))
        elif name == "tst":
            self.compared = (ARITHMETIC["and"](*self.values(operands)), 0)
        elif name in ("bfi", "bfxil"):
            value, first, bits = self.values(operands[1:])
            mask = (1 << bits) - 1 << (first if name == "bfi" else 0)
            moved = value << first if name == "bfi" else value >> first
            self.write(to, self.read(to) & ~mask | moved & mask)
        elif name in ARITHMETIC:
            self.write(to, ARITHMETIC[name](*self.values(operands[1:])))
        else:
            raise SystemExit(f"arm_trace.py does not know the instruction {name}")

    def run(self, instruction: str) -> int | None:
        """Returns the target, if it is a branch that is taken."""
        name, _, rest = instruction.partition(" ")
        operands = rest.split(", ")
        is_taken = False
        if name == "b" or name.startswith("b."):
            is_taken = name == "b" or self.holds(name[2:])
        elif name in ("cbz", "cbnz", "tbz", "tbnz"):
            mask = 1 << self.read(operands[1]) if name[0] == "t" else -1
            is_taken = (self.read(operands[0]) & mask != 0) == name.endswith("nz")
        elif name.startswith(("ld", "st")):
            self.access_memory(name, rest)
        elif INTEGER_REGISTER.fullmatch(operands[0]):
            self.compute(name, operands)
        return self.read(operands[-1]) if is_taken else None


def trace(code: dict[int, str]) -> list[str]:
    """From the first instruction of `code`, which is keyed by address, to its return."""
    machine = Machine()
    address = min(code)
    instructions: list[str] = []
    while code[address] != "ret":
        if len(instructions) == MOST_INSTRUCTIONS:
            raise SystemExit(f"the task did not return within {MOST_INSTRUCTIONS} instructions")
        instructions.append(code[address])
        target = machine.run(code[address])
        address = address + 4 if target is None else target
    return instructions
