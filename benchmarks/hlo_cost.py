"""What one turn of a compiled program's main loop costs, read from the text of its HLO."""

import math
import re
from typing import NamedTuple

import numpy as np

# These only name or order values. Any other instruction counts as a launch.
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier"}
_FREE |= {"after-all", "add-dependency", "async-done", "copy-done", "fusion-done"}
_READS_A_PART = {"gather", "dynamic-slice", "slice"}
# The operand that holds the new values of each operation that works in place.
_WRITES_A_PART = {"scatter": -1, "dynamic-update-slice": 1}


class Cost(NamedTuple):
    launches: float
    loops: float
    """Of unknown length. The host waits for the device at each of their turns."""
    branches: float
    """The host waits at these too."""
    bytes: float
    """What the launches read and write, whether or not a cache holds it."""


class _Instruction(NamedTuple):
    bytes: int
    opcode: str
    operands: list[str]
    attributes: str

    def named(self, role: str) -> str | None:
        found = re.search(rf"\b{role}=%([\w.-]+)", self.attributes)
        return found and found[1]


def main_loop(text: str) -> Cost:
    """One turn of the loop with the most launches, or the whole of a program that has no loop.

    Within it, a loop of unknown length counts with one turn, and a branch with its costliest arm.
    """
    module = _Module(text)
    turns = module.loops(module.entry) or [module.cost(module.entry)]
    return Cost(*max(turns, key=lambda cost: cost[0]).tolist())


class _Module:
    def __init__(self, text: str) -> None:
        found = re.findall(r"^(ENTRY )?%(\S+) [^\n]*\{\n(.*?)^\}", text, re.MULTILINE | re.DOTALL)
        self._bodies = {name: dict(map(_parse, body.splitlines())) for _, name, body in found}
        (self.entry,) = (name for entry, name, _ in found if entry)

    def loops(self, name: str) -> list[np.ndarray]:
        loops = []
        for one in self._bodies[name].values():
            if one.opcode == "while":
                loops.append(self._turn(one))
            elif one.opcode == "call":
                loops += self.loops(one.named("to_apply"))
        return loops

    def _turn(self, loop: _Instruction) -> np.ndarray:
        cost = self.cost(loop.named("body"))
        if "known_trip_count" in loop.attributes:
            return cost
        return cost + self.cost(loop.named("condition")) + Cost(0, 1, 0, 0)

    def cost(self, name: str) -> np.ndarray:
        cost, body = np.zeros(len(Cost._fields)), self._bodies[name]
        for one in body.values():
            if turns := re.search(r'known_trip_count":\{"n":"(\d+)', one.attributes):
                cost += int(turns[1]) * self._turn(one)
            elif one.opcode == "while":  # Its condition runs once more than its body.
                cost += self._turn(one) + self.cost(one.named("condition"))
            elif one.opcode == "conditional":
                listed = re.search(r"branch_computations=\{(.*?)\}", one.attributes)
                arms = [one.named(f"{side}_computation") for side in ("true", "false")]
                arms = re.findall(r"%([\w.-]+)", listed[1]) if listed else arms
                cost += np.max([self.cost(arm) for arm in arms], 0) + Cost(0, 0, 1, 0)
            elif one.opcode == "call":
                cost += self.cost(one.named("to_apply"))
            elif one.opcode not in _FREE:
                cost += Cost(1, 0, 0, self._traffic(one, body))
        return cost

    def _traffic(self, launch: _Instruction, around: dict[str, _Instruction]) -> int:
        """Each operand once, and the result; but of a table, only what is fetched or changed."""
        if not launch.opcode.startswith("fusion"):
            return launch.bytes + sum(around[name].bytes for name in launch.operands)
        body = self._bodies[launch.named("calls")]
        *_, root = body.values()
        total = root.bytes
        for one in body.values():
            if one.opcode in _WRITES_A_PART:
                total += body[one.operands[_WRITES_A_PART[one.opcode]]].bytes - one.bytes
        for name, one in body.items():
            if one.opcode == "parameter":
                total += min(one.bytes, _read_of(name, body))
        return total


def _read_of(name: str, body: dict[str, _Instruction]) -> int:
    read = 0
    for own, user in body.items():
        if name not in user.operands:
            continue
        if user.opcode == "bitcast":
            read += _read_of(own, body)
        elif user.opcode in _READS_A_PART and user.operands[0] == name:
            read += user.bytes
        elif not (user.opcode in _WRITES_A_PART and user.operands[0] == name):
            read += body[name].bytes
    return read


def _parse(line: str) -> tuple[str, _Instruction]:
    parts = re.match(r"\s*(?:ROOT )?%(\S+) = (.*?[)}\]]) ([a-z][\w-]*)\((.*?)\)(.*)", line)
    name, shape, opcode, operands, attributes = parts.groups()
    size = 0
    for bits, sizes in re.findall(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]", shape):
        size += int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", sizes)))
    return name, _Instruction(size, opcode, re.findall(r"%([\w.-]+)", operands), attributes)
