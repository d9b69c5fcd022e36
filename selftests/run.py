#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Runs the suites in QEMU guests and adds up their TAP output."""

import argparse
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

SELFTESTS = Path(__file__).resolve().parent
LOGS = SELFTESTS.parent / "build" / "logs"
KERNELS = ("debug", "6.12", "6.1")
SUITES_32_BIT = ["queues32", "refusals32"]
# The debug kernel is ten times slower. "make test" leaves the TCP runs and
# these bulk tests to the stock kernels, and "make test-long" runs them there too.
BULK_TESTS = ("the_largest_batch", "one_request_larger_than_any_message",
              "a_gibibyte_whole_and_split", "a_hundred_at_a_time_inside_another",
              "messages_from_server_to_client", "four_mebibytes_and_an_immediate_close",
              "waitall_outlasts_the_window", "full_duplex_with_small_buffers")
BRIEF = ",".join(["-V,tcp", *(f"-T,{test}" for test in BULK_TESTS)])
# A guest's two CPUs spin for each other, and slow down sixfold if they must share.
GUESTS_AT_ONCE = max(len(os.sched_getaffinity(0)) , 1)


def suites_in(*directories: str) -> list[str]:
    return [source.stem for directory in directories
            for source in sorted((SELFTESTS / directory).iterdir())]


@dataclass
class Guest:
    """One boot, and what it has printed so far."""

    kernel: str
    suites: list[str]
    seconds: int
    verbose: bool
    brief: bool
    passed: int = 0
    failures: list[str] = field(default_factory=list)
    finished: list[str] = field(default_factory=list)
    suite: str = ""
    planned: int = 0
    seen: int = 0
    notes: list[str] = field(default_factory=list)
    started: float = 0

    def say(self, text: str) -> None:
        print(f"[{self.kernel}] {text}", flush=True)

    def fail(self, what: str) -> None:
        self.failures.append(f"{self.kernel}: {self.suite}: {what}")
        self.say("\n    ".join([f"FAILED {self.suite}: {what}", *self.notes]))

    def end_suite(self) -> None:
        if not self.suite:
            return
        if not self.seen or self.seen != self.planned:
            self.fail(f"ran {self.seen} tests of {self.planned}")
        self.finished.append(self.suite.partition(".")[0])
        self.say(f"{self.suite}: {self.seen} tests "
                 f"in {time.monotonic() - self.started:.0f} s")

    def read(self, line: str) -> None:
        if self.verbose:
            self.say(line)
        if line.startswith("# suite exited"):
            if not any(f": {self.suite}: " in each for each in self.failures):
                self.fail(line[2:])
        elif line.startswith("# suite "):
            self.end_suite()
            self.suite, self.planned, self.seen = line.split()[2], 0, 0
            self.started = time.monotonic()
        elif plan := re.fullmatch(r"1\.\.(\d+)", line):
            self.planned = int(plan[1])
        elif result := re.fullmatch(r"(ok|not ok) \d+ (.*)", line):
            self.seen += 1
            # Nothing here has a reason to skip, so a directive is a failure.
            if result[1] == "ok" and "#" not in result[2]:
                self.passed += 1
            else:
                self.fail(result[2])
            self.notes = []
        else:
            self.notes.append(line)

    def run(self) -> None:
        command = [str(SELFTESTS / "harness/guest.sh"), "--seconds", str(self.seconds), "--one-core",
                   "--log", str(LOGS / f"{self.kernel}.console"), self.kernel,
                   "env", *["IBS_BRIEF=1"] * self.brief,
                   str(SELFTESTS / "run-in-guest.sh"), "rxe", *self.suites]
        self.say("booting")
        with open(LOGS / f"{self.kernel}.tap", "w", buffering=1) as log, \
                subprocess.Popen(command, stdout=subprocess.PIPE, text=True,
                                 errors="replace") as guest:
            for line in guest.stdout or ():
                log.write(line)
                self.read(line.rstrip())
        self.end_suite()
        expected = [suite.partition(":")[0] for suite in self.suites] + ["unload"]
        missing = [suite for suite in expected if suite not in self.finished]
        if guest.returncode or missing:
            self.fail(f"the guest exited with {guest.returncode}; never ran: {missing}")


def select(test: str, kernel: str, long: bool) -> list[str]:
    """The suites for one guest, each with its options after a colon."""
    debug = kernel == "debug"
    usual = suites_in("stream", "ibs", "rdma")
    everything = ["kunit"] * debug + usual + suites_in("scripts") + SUITES_32_BIT
    if test:
        suite, _, name = test.partition(".")
        known = everything + suites_in("long")
        if suite not in known:
            sys.exit(f"{kernel} has no suite '{suite}': choose from {' '.join(known)}")
        return [f"{suite}:-t,{name}" if name else suite]
    if long:
        return suites_in("long") + everything * debug
    return ["kunit", *(f"{suite}:{BRIEF}" for suite in usual)] if debug else everything


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel", action="append", choices=KERNELS)
    parser.add_argument("--test", default="", metavar="SUITE[.NAME]")
    parser.add_argument("--long", action="store_true")
    args = parser.parse_args()

    seconds = 6 * 3600 if args.long or args.test else 3000
    guests = [Guest(kernel, select(args.test, kernel, args.long), seconds,
                    verbose=bool(args.test), brief=kernel == "debug" and not args.long)
              for kernel in args.kernel or KERNELS]
    LOGS.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(GUESTS_AT_ONCE) as pool:
        list(pool.map(Guest.run, guests))

    failures = [failure for guest in guests for failure in guest.failures]
    for failure in failures:
        print("FAILED", failure)
    print(f"{sum(guest.passed for guest in guests)} passed, {len(failures)} failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
