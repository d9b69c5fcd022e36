#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""Runs the benchmark in an instruction-counting guest, prints the tables and draws the chart."""

import math
import statistics
import subprocess
import sys
from pathlib import Path

import chart
from runs import LIBRARY_ROWS, NAMES, ROWS, UCX, UNSAMPLED, UPGRADE_NAMES, Row, Run, cost_of, ratios

HERE = Path(__file__).resolve().parent
CHART = HERE.parents[1] / "build/bench/performance.svg"
TRANSPORTS = NAMES | UCX | UPGRADE_NAMES
WIDTH = max(len(title) for title in ROWS.values())


def measure() -> list[Run]:
    command = [str(HERE.parent / "harness/guest.sh"), "--seconds", "3000",
               "--count-instructions", "6.12", str(HERE / "run-in-guest.sh")]
    runs = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as guest:
        for line in guest.stdout or ():
            if line.partition(" ")[0] not in TRANSPORTS:
                print(line, end="", file=sys.stderr)
                continue
            run = Run.parse(line)
            runs.append(run)
            print(f"{ROWS.get(run.row, run.work)}: {TRANSPORTS[run.transport]} "
                  f"{run.settings} {run.cost} ({run.packets:,} packets)", file=sys.stderr)
    if guest.returncode:
        sys.exit("the benchmark did not finish")
    return runs


def print_table(heads: list[str], rows: dict[str, list[str]]) -> None:
    widths = [max(len(cell) for cell in column) for column in zip(heads, *rows.values())]
    lines = [f"| {title:{WIDTH}} | " + " | ".join(map(str.rjust, cells, widths)) + " |"
             for title, cells in [("Work", heads), *rows.items()]]
    rule = f"|{'-' * (WIDTH + 2)}|" + "".join(f"{'-' * (width + 1)}:|" for width in widths)
    print("", lines[0], rule, *lines[1:], "", sep="\n")


def print_costs(runs: list[Run]) -> None:
    print("\nThousands of instructions, both ends together, on software RDMA under emulation:")
    print("the host's share, and the total. Peers at their best setting.")
    print("A ratio is the better peer's cost over ours.")
    print_table([*NAMES.values(), "Ratio", "Of totals"], {
        title: [*(str(cost_of(runs, row, transport) or "") for transport in NAMES),
                *("" if math.isnan(each) else f"{each:.2f}" for each in ratios(runs, row))]
        for row, title in ROWS.items()})

    few, many = (run.cost.total for run in runs if run.work == "hold")
    print(f"Connect and hold: {few:,.1f} each up to 200 connections, {many:,.1f} up to 2,000.")
    ours, smc = (run.figure / 1024 for run in runs if run.work == "idle")
    print(f"The machine's memory for an idle pair: {ours:.0f} KiB, and {smc:.0f} with SMC-R.")
    [rest] = (run.figure / 1024 for run in runs if run.work == "rest")
    print(f"Buffers of the larger end, 10 s after a bulk transfer: {rest:.0f} KiB.")


def print_library(runs: list[Run]) -> None:
    def beside(row: Row, base: Row) -> list[str]:
        ours, plain = (cost_of(runs, each, "ibs") for each in (row, base))
        assert ours and plain
        return [str(ours), str(plain), f"{ours.host / plain.host:.2f}",
                str(cost_of(runs, row, "ucx") or "")]

    print("\nThrough libibs, beside a plain stream's round trip or a blocking read.")
    print_table(["libibs", "Plain or blocking", "Times", *UCX.values()],
                {title: beside(row, base) for row, (title, base) in LIBRARY_ROWS.items()})


def print_upgrades(runs: list[Run]) -> None:
    def beside(row: Row, base: str, transport: str) -> list[str]:
        plain, ours = (cost_of(runs, row, each, statistics.median) for each in (base, transport))
        assert plain and ours
        if base == "tcp":
            return [f"{plain.total:,.2f}", f"{ours.total:,.2f}",
                    f"{ours.total / plain.total - 1:+.1%}"]
        return [str(plain), str(ours), f"{ours.host / plain.host - 1:+.0%}"]

    print("\nTCP under the administrator's rule. What stays on TCP goes by the loopback interface.")
    for heads, transports in ((["AF_IBS", "Upgraded", "More"], ("ibs", "upgraded")),
                              (["Plain TCP", "Staying on TCP", "More"], ("tcp", "staying"))):
        print_table(heads, {
            title: beside(row, *transports) for row, title in ROWS.items()
            if any(run.row == row and run.transport == transports[1] for run in runs)})


def print_effort(runs: list[Run]) -> None:
    print("\nWhat one operation asks of the device, both ends together.")
    print_table(["Work requests", "Doorbells", "Completion events", "Copies of a byte"], {
        ROWS[run.row]: [f"{each:.2f}" for each in run.effort] for run in runs
        if run.transport == "ibs" and run.row in ROWS and any(run.effort)})


def print_connects() -> None:
    command = [str(HERE.parent / "harness/guest.sh"), "--seconds", "600",
               "--count-instructions", "6.12", str(HERE / "connects-in-guest.sh")]
    *lines, stall = subprocess.check_output(command, text=True).splitlines()
    print("\nConnecting on the strict adapter as mlx5, with one CPU that runs an instruction each")
    print("nanosecond. A firmware command takes 1 ms. The commands include those of closing.")
    print_table(["Milliseconds", "Commands a connection"], {
        "One connect" if count == "1" else f"{count} simultaneous connects": figures
        for count, *figures in map(str.split, lines)})
    print(f"A failover there, from the loss of a carrier to the next round trip: {stall} ms.")


def print_blocks() -> None:
    command = [str(HERE.parent / "harness/guest.sh"), "--seconds", "600",
               "--count-instructions", "6.12", str(HERE / "blocks-in-guest.sh")]
    costs = {name: (int(own), int(whole)) for name, own, whole in
             map(str.split, subprocess.check_output(command, text=True).splitlines())}
    print("\nReading 1,000 scattered blocks of 16 KiB over rails, in thousands of instructions.")
    print_table(["Its process", "More than C", "The machine"], {
        f"From {name}": [f"{own / 1000:,.0f}", f"{own / costs['C'][0] - 1:+.1%}",
                         f"{whole / 1000:,.0f}"] for name, (own, whole) in costs.items()})


def main() -> None:
    runs = measure()
    for run in runs:
        if run.carried_by_rxe == (run.transport in ("tcp", "staying")):
            sys.exit(f"the wrong path carried this run: {run}")
    print_costs(runs)
    print_library(runs)
    print_upgrades(runs)
    print_effort(runs)
    print_connects()
    print_blocks()
    CHART.write_text(chart.draw({title: ratios(runs, row)[0] for row, title in ROWS.items()
                                 if row[0] not in UNSAMPLED}))
    print(f"The chart is {CHART}")


if __name__ == "__main__":
    main()
