# SPDX-License-Identifier: GPL-2.0
"""TAP for the suites that are Python programs."""

import sys
import time
import traceback
from collections.abc import Callable

PATIENCE_S = 60
TESTS: list[Callable[[], None]] = []


def test(function: Callable[[], None]) -> Callable[[], None]:
    TESTS.append(function)
    return function


def wait_until(condition: Callable[[], object]) -> None:
    """Polls for what no descriptor reports."""
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def main() -> int:
    """Runs every test, or as the kselftest harness does, the one after -t."""
    chosen = [each for each in TESTS if "-t" not in sys.argv or each.__name__ == sys.argv[-1]]
    failed = False
    print(f"1..{len(chosen)}", flush=True)
    for number, function in enumerate(chosen, 1):
        verdict = "ok"
        try:
            function()
        except Exception:
            print("".join(f"# {line}\n" for line in traceback.format_exc().splitlines()), end="")
            verdict, failed = "not ok", True
        print(f"{verdict} {number} {function.__name__}", flush=True)
    return int(failed)
