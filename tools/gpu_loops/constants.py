"""Follows the integer constants in a thread's registers, far enough to count a loop's trips."""

import operator
import re
from collections.abc import Callable

from sass import Instruction

COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "EQ": operator.eq,
    "NE": operator.ne,
    "LT": operator.lt,
    "LE": operator.le,
    "GT": operator.gt,
    "GE": operator.ge,
}
FIXED = {"RZ": 0, "URZ": 0, "SRZ": 0, "PT": 1, "UPT": 1}
REGISTER = re.compile(r"(U?R)(\d+)")
PREDICATE = re.compile(r"U?P[\dT]")


class Constants:
    """A register that any other instruction writes becomes unknown, which is None."""

    def __init__(self) -> None:
        self._known: dict[str, int] = {}

    def value(self, operand: str) -> int | None:
        if re.fullmatch(r"-?0x[0-9a-f]+", operand):
            return int(operand, 16)
        name = operand.lstrip("!-")
        value = FIXED.get(name, self._known.get(name))
        if value is None or name == operand:
            return value
        return int(not value) if operand[0] == "!" else -value

    def run(self, instruction: Instruction) -> None:
        runs = self.value(instruction.guard or "PT")
        if runs == 0 or instruction.may_leave or not instruction.operands:
            return
        result = self._result(instruction) if runs else None
        written = written_by(instruction)
        for name in written:
            self._known.pop(name, None)
        if result is not None:
            # CS2R clears a pair of registers.
            for name in written if instruction.name == "CS2R" else written[:1]:
                self._known[name] = result

    def _result(self, instruction: Instruction) -> int | None:
        name, *modifiers = instruction.opcode.removeprefix("U").split(".")
        sources = instruction.operands[1:]
        if name == "HFMA2" and sources == ("-RZ", "RZ", "0", "0"):
            return 0
        if name in ("IADD", "IADD3"):
            sources = tuple(each for each in sources if not PREDICATE.fullmatch(each))
        values = [value for each in sources if (value := self.value(each)) is not None]
        if len(values) < len(sources) or {"X", "EX", "HI", "WIDE"} & set(modifiers):
            return None
        match name, values:
            case "MOV" | "CS2R", [value]:
                return value
            case "IADD" | "IADD3" | "VIADD", _:
                total = sum(values)
                return (total + 2**31) % 2**32 - 2**31
            case "IMAD", [left, right, addend]:
                return left * right + addend
            case "ISETP", [_, left, right, 1] if "AND" in modifiers:
                if "U32" in modifiers:
                    left, right = left % 2**32, right % 2**32
                return int(COMPARISONS[modifiers[0]](left, right))
            case "PLOP3", [_, first, second, third, table, _]:
                return table >> (4 * first + 2 * second + third) & 1
        return None


def written_by(instruction: Instruction) -> list[str]:
    """Its first operand with the rest of a wide result, then the predicate or register after it."""
    first, *others = instruction.operands
    register = REGISTER.fullmatch(first)
    if register is None:
        return [first, *others[:1]] if PREDICATE.fullmatch(first) else []
    parts = {instruction.name, *instruction.opcode.split(".")}
    width = 1
    if parts & {"64", "WIDE", "CS2R"} or (instruction.name == "LDSM" and "2" in parts):
        width = 2
    if "128" in parts or instruction.multiply_adds or (instruction.name == "LDSM" and "4" in parts):
        width = 4
    names = [f"{register[1]}{int(register[2]) + index}" for index in range(width)]
    return names + [each for each in others[:1] if PREDICATE.fullmatch(each)]
