"""Reads the compiled kernels. As a script, prints a line for each: machine_code.py FATBIN [sm_86]"""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

TERNARY_TILE_BYTES = 1088
IMMA_PER_TILE = 8
TERNARY_DECODE = ("matmul_fused", "matmul_ternary")


@dataclass
class Kernel:
    registers: int
    stack_bytes: int
    code: dict[int, str]  # By address.

    def count(self, opcode: str, first: int = 0, last: int = sys.maxsize) -> int:
        return sum(first <= at <= last and bool(re.search(rf"\b{opcode}\b", text)) for at, text in self.code.items())

    def loops(self) -> list[tuple[int, int]]:
        """The first and last address of each backward branch."""
        jumps = [(re.search(r"\bBRA\b.*0x([0-9a-f]+)", text), at) for at, text in self.code.items()]
        return [(int(jump[1], 16), at) for jump, at in jumps if jump and int(jump[1], 16) < at]

    def ternary_costs(self) -> list[float]:
        """Warp instructions per weight byte, in each innermost loop that multiplies."""
        loops = [loop for loop in self.loops() if self.count("IMMA", *loop)]
        return [
            sum(first <= at <= last for at in self.code)
            / (self.count("IMMA", first, last) / IMMA_PER_TILE * TERNARY_TILE_BYTES)
            for first, last in loops
            if not any(first <= other[0] and other[1] <= last for other in loops if other != (first, last))
        ]

    def most_loads_in_flight(self) -> int:
        """The longest run of global loads with no branch or tensor-core instruction among them."""
        runs = re.split(r"\b(?:BRA|[HI]MMA)\b", " ".join(self.code.values()))
        return max(len(re.findall(r"\bLDG\.", run)) for run in runs)


def search_path(fatbin: Path) -> str:
    return os.pathsep.join([str(fatbin.parent / "cuda-tools" / "bin"), os.environ["PATH"], "/usr/local/cuda/bin"])


def can_read(fatbin: Path) -> bool:
    return all(shutil.which(tool, path=search_path(fatbin)) for tool in ("cuobjdump", "nvdisasm"))


def dump(fatbin: Path, *options: str) -> str:
    env = os.environ | {"PATH": search_path(fatbin)}
    return subprocess.run(["cuobjdump", *options, fatbin], env=env, check=True, capture_output=True, text=True).stdout


def read_kernels(fatbin: Path, architecture: str) -> dict[str, Kernel]:
    usage = re.findall(r"Function (\w+):\s+REG:(\d+) STACK:(\d+)", dump(fatbin, "-res-usage", "-arch", architecture))
    kernels = {name: Kernel(int(registers), int(stack), {}) for name, registers, stack in usage}
    for listing in dump(fatbin, "-sass", "-arch", architecture).split("Function : ")[1:]:
        lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+([^;]+);", listing)
        kernels[listing.split()[0]].code = {int(at, 16): text for at, text in lines}
    return kernels


def main(fatbin: str, architecture: str = "sm_86") -> None:
    kernels = read_kernels(Path(fatbin), architecture)
    print("kernel                registers  stack  instructions  IMMA  HMMA")
    for name, k in sorted(kernels.items()):
        print(f"{name:22}{k.registers:9}{k.stack_bytes:7}{len(k.code):14}{k.count('IMMA'):6}{k.count('HMMA'):6}")
    for name in TERNARY_DECODE:
        costs = ", ".join(f"{cost:.3f}" for cost in kernels[name].ternary_costs())
        print(f"warp instructions per weight byte in the loops of {name}: {costs}")


if __name__ == "__main__":
    main(*sys.argv[1:])
