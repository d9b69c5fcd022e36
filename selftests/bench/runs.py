# SPDX-License-Identifier: GPL-2.0
"""The rows of the benchmark, and what its guest prints for them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

NAMES = {"ibs": "AF_IBS", "rsockets": "rsockets", "smc": "SMC-R", "qperf": "qperf"}
UCX = {"ucx": "UCX"}
UPGRADE_NAMES = {"upgraded": "Upgraded", "tcp": "Plain TCP", "staying": "Staying on TCP"}
ROWS = {
    ("pingpong", 64): "64 B round trip",
    ("pingpong", 4096): "4 KiB round trip",
    ("epoll", 64): "64 B round trip through epoll",
    ("crowd", 64): "The same, 256 connections a thread",
    ("redis", 64): "Redis GET, 50 clients",
    ("stream", 64): "64 B write, streaming",
    ("stream", 4096): "4 KiB write, streaming",
    ("stream", 1048576): "1 MiB write, streaming",
    ("zerocopy", 1048576): "1 MiB by MSG_ZEROCOPY, a huge page",
    ("scattered", 1048576): "1 MiB by MSG_ZEROCOPY, scattered",
    ("sendfile", 1048576): "1 MiB by sendfile, a huge page",
    ("scattered_file", 1048576): "1 MiB by sendfile, scattered",
    ("connect", 1): "Connect, 1 B each way, close",
    ("read", 4096): "RDMA read, 32 x 4 KiB, per MiB",
    ("write", 4096): "RDMA write, 32 x 4 KiB, per MiB",
    ("read", 1048576): "RDMA read, 1 MiB",
    ("write", 1048576): "RDMA write, 1 MiB",
}
# The library's rows, each with the one that it stands beside.
LIBRARY_ROWS = {
    ("tagged", 64): ("Tagged round trip, 64 B", ("pingpong", 64)),
    ("tagged", 1048576): ("Tagged round trip, 1 MiB", ("pingpong", 1048576)),
    ("blocking", 4096): ("4 KiB read, blocking", ("blocking", 4096)),
    ("queued", 4096): ("The same, through a queue", ("blocking", 4096)),
    ("flight", 4096): ("32 in flight over 8 connections", ("blocking", 4096)),
    ("ring", 4096): ("The same, through io_uring", ("blocking", 4096)),
}
# On a real adapter a connect is firmware commands, so it has no host's share to compare.
UNSAMPLED = ("connect", "hold", "idle", "rest")
LENDING = ("zerocopy", "scattered")
MTU = 4096

Row = tuple[str, int]


class Cost(NamedTuple):
    """Thousands of instructions."""

    host: float
    total: float

    def __str__(self) -> str:
        if math.isnan(self.host):
            return f"{self.total:,.0f} in all"
        return " of ".join(f"{each:,.{2 if each < 10 else 1 if each < 100 else 0}f}"
                           for each in self)


@dataclass
class Run:
    transport: str
    work: str
    size: int
    count: int
    # Instructions an operation, or bytes in the rows that measure memory.
    figure: float
    # Work requests, doorbells and completion events an operation, and copies a byte.
    effort: list[float]
    host_share: float
    packets: int
    settings: str

    @classmethod
    def parse(cls, line: str) -> "Run":
        transport, work, size, count, figure, effort, host, every, packets, *settings = line.split()
        # No sample can tell UCX's work for a read from its spinning.
        is_sampled = work not in UNSAMPLED and (transport, work) != ("ucx", "blocking")
        return cls(transport, work, int(size), int(count), float(figure),
                   [float(each) for each in effort.split(",") if each != "-"],
                   int(host) / max(int(every), 1) if is_sampled else math.nan,
                   int(packets), " ".join(settings))

    @property
    def row(self) -> Row:
        return self.work, self.size

    @property
    def cost(self) -> Cost:
        return Cost(self.figure * self.host_share / 1000, self.figure / 1000)

    @property
    def carried_by_rxe(self) -> bool:
        """SMC falls back to TCP without a word, so count the device's packets."""
        if self.work in ("stream", *LENDING, "sendfile", "scattered_file", "rest", "read", "write"):
            return self.packets >= self.count * self.size / MTU
        return self.packets >= 2 * self.count


def cost_of(runs: list[Run], row: Row, transport: str,
            choose: Callable[[Iterable[float]], float] = min) -> Cost | None:
    """None if the transport cannot do the work. No peer has MSG_ZEROCOPY, so its write counts."""
    if row[0] in LENDING and transport not in ("ibs", "upgraded"):
        row = "stream", row[1]
    costs = [run.cost for run in runs if run.row == row and run.transport == transport]
    return Cost(*map(choose, zip(*costs))) if costs else None


def ratios(runs: list[Run], row: Row) -> tuple[float, float]:
    """The better peer's cost over ours: of the host's shares, and of the totals."""
    ours, *peers = filter(None, (cost_of(runs, row, transport) for transport in NAMES))
    return (min(peer.host for peer in peers) / ours.host,
            min(peer.total for peer in peers) / ours.total)
