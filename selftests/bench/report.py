#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Runs the benchmark in an instruction-counting guest and prints the table."""

import math
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
NAMES = {"ibs": "AF_IBS", "rsockets": "rsockets", "smc": "SMC-R", "qperf": "qperf"}
ROWS = {
    ("pingpong", 64): "64 B round trip",
    ("pingpong", 4096): "4 KiB round trip",
    ("stream", 64): "64 B write, streaming",
    ("stream", 4096): "4 KiB write, streaming",
    ("stream", 1048576): "1 MiB write, streaming",
    ("connect", 1): "Connect, 1 B each way, close",
    ("idle", 1): "Machine memory per idle pair, KiB",
    ("read", 4096): "RDMA read, 32 x 4 KiB, per MiB",
    ("write", 4096): "RDMA write, 32 x 4 KiB, per MiB",
    ("read", 1048576): "RDMA read, 1 MiB",
    ("write", 1048576): "RDMA write, 1 MiB",
}
HOLDING = "Connect and hold"
MTU = 4096


@dataclass
class Run:
    transport: str
    work: str
    size: int
    count: int
    cost: float
    packets: int
    settings: str

    @classmethod
    def parse(cls, line: str) -> "Run":
        transport, work, size, count, cost, packets, *settings = line.split()
        return cls(transport, work, int(size), int(count), float(cost), int(packets),
                   " ".join(settings))

    @property
    def figure(self) -> float:
        return self.cost / (1024 if self.work == "idle" else 1000)

    @property
    def carried_by_rxe(self) -> bool:
        """SMC falls back to TCP without a word, so count the device's packets."""
        if self.work in ("stream", "read", "write"):
            return self.packets >= self.count * self.size / MTU
        return self.packets >= 2 * self.count


def measure() -> list[Run]:
    command = [str(HERE.parent / "harness/guest.sh"), "--seconds", "3000",
               "--count-instructions", "6.12", str(HERE / "run-in-guest.sh")]
    runs = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as guest:
        for line in guest.stdout or ():
            if line.partition(" ")[0] not in NAMES:
                print(line, end="", file=sys.stderr)
                continue
            run = Run.parse(line)
            runs.append(run)
            title = ROWS.get((run.work, run.size), HOLDING)
            print(f"{title}: {NAMES[run.transport]} {run.settings} "
                  f"{run.figure:,.1f} ({run.packets:,} packets)", file=sys.stderr)
    if guest.returncode:
        sys.exit("the benchmark did not finish")
    return runs


def print_table(runs: list[Run]) -> None:
    print("\nThousands of instructions, both ends together, on software RDMA under emulation.")
    print("Peers at their best setting. The ratio is the better peer's cost over ours.\n")
    print(f"| {'Work':33} | " + " | ".join(f"{name:>8}" for name in NAMES.values()) + " | Ratio |")
    print(f"|{'-' * 35}|" + f"{'-' * 9}:|" * len(NAMES) + "------:|")
    for row, title in ROWS.items():
        ours, *peers = (min((run.figure for run in runs
                             if (run.work, run.size) == row and run.transport == transport),
                            default=math.inf)
                        for transport in NAMES)
        figures = " | ".join(f"{figure:8,.1f}" if figure < math.inf else " " * 8
                             for figure in (ours, *peers))
        print(f"| {title:33} | {figures} | {min(peers) / ours:5.2f} |")

    few, many = (run.figure for run in runs if run.work == "hold")
    print(f"\n{HOLDING}, AF_IBS: {few:,.1f} each up to 200 connections, {many:,.1f} up to 2,000.")


def main() -> None:
    runs = measure()
    for run in runs:
        if not run.carried_by_rxe:
            sys.exit(f"rxe did not carry this run: {run}")
    print_table(runs)


if __name__ == "__main__":
    main()
