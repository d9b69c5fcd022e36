# SPDX-License-Identifier: GPL-2.0
"""Which suites run where."""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

SELFTESTS = Path(__file__).resolve().parent
KERNELS = ("debug", "7.3", "6.12", "6.1")
# Only the long plan fetches and builds these, and it runs the stream and RDMA suites on them.
LONG_KERNELS = ("5.10", "arm64")
# Only these have KUnit and siw.
BUILT_HERE = ("debug", "7.3")
DRIVERS = ("rxe", "siw")
# What the strict adapter can imitate, and over which drivers. It builds only for 6.12's source.
ADAPTERS = {"mlx5": ["rxe"], "bnxt_re": ["rxe"], "irdma": ["rxe", "siw"], "erdma": ["siw"],
            "hns": ["rxe"]}
# These take minutes under KASAN, so "make test" runs them on stock 6.12, with the TCP runs.
BULK_TESTS = ("the_largest_batch", "one_request_larger_than_any_message",
              "a_gibibyte_whole_and_split", "a_hundred_at_a_time_inside_another",
              "messages_from_server_to_client", "four_mebibytes_and_an_immediate_close",
              "waitall_outlasts_the_window", "full_duplex_with_small_buffers")
BRIEF_OPTIONS = ["-V", "tcp", *(word for test in BULK_TESTS for word in ("-T", test))]
# Exactly the tests that BRIEF_OPTIONS leaves out.
REST_OPTIONS = [word.lower() if word.startswith("-") else word for word in BRIEF_OPTIONS]

# On iWARP, breaking a queue pair closes its connection, so its peer cannot go silent.
SIW_OPTIONS = ["-T", "a_full_send_queue_when_the_peer_dies"]

# On 7.3 this test now and then hits a bug of the kernel's own, which docs/kernel-bugs.md
# lists. It runs there in the long plan, and on the debug kernel in both.
SHORT_NEWEST_OPTIONS = ["-T", "namespaces_devices_and_the_module_go_at_once"]

# libibverbs knows siw only by its driver id, which an imitation hides. These need user verbs.
VERBS_PEER_TESTS = ["a_check_reports_a_dead_peer_once",
                    "a_check_goes_on_probing_after_its_own_timeout",
                    "a_check_returns_when_a_finished_stream_ends"]

# These need an io_uring that can cancel a command.
COMMAND_TESTS = ["commands_give_refusals_and_failures", "commands_in_flight_end_with_their_process",
                 "commands_that_wait_are_cancelled_by_an_exit",
                 "commands_in_a_chain_never_run_what_took_their_slot"]

# The tests that a kernel cannot run, in any job.
LEFT_OUT: dict[str, list[str]] = {
    "6.1": COMMAND_TESTS,
    "5.10": [
        *COMMAND_TESTS, "io_uring_runs_batches_where_the_module_says_so",
        # Its TCP takes no receipt that it has not made itself.
        *re.findall(r"TEST\((zero_copy_\w+)", (SELFTESTS / "stream/lending.c").read_text()),
        # Its io_uring has no IORING_CQE_F_SOCK_NONEMPTY, for TCP either.
        "io_uring_learns_whether_more_is_queued",
        # Its TCP lets the second socket listen.
        "an_accepted_socket_cannot_displace_its_listener",
        # Its TCP gives EBUSY for that shutdown.
        "shutdown_ends_a_blocked_connect",
        # Its rxe sends no NAK for a read or a write that it refuses, so the status is a reset.
        "a_stale_key_while_streaming", "a_bad_address_while_streaming",
        "the_target_says_what_it_refused", "the_target_enforces_its_rights",
        "a_key_works_on_one_connection_only",
        "the_failed_batch_is_named_and_its_trailer_never_arrives",
    ],
}


@dataclass
class Job:
    """One boot of a guest; or with no kernel, programs on this machine."""

    name: str
    kernel: str
    suites: list[str]
    driver: str = "rxe"
    # With one, a guest's two CPUs take turns. With two, they race in earnest.
    cores: int = 1
    # Its loops are shorter, and it leaves out the TCP runs and the bulk tests.
    brief: bool = False
    # Of these suites, it runs only what a brief job leaves out.
    rest_of: list[str] = field(default_factory=list)
    # How many processes churn kills, if not its usual number.
    kills: int = 0
    # Its clock ticks once for each instruction, so idle minutes cost nothing.
    counted: bool = False
    # The strict adapter's model for every device, or "none" if the suites choose their own.
    adapter: str = ""

    def tests_left_out(self) -> list[str]:
        """Those that its kernel or its adapter cannot run."""
        return (LEFT_OUT.get(self.kernel, [])
                + VERBS_PEER_TESTS * (self.driver == "siw" and self.adapter in ADAPTERS)
                + ["an_idle_end_learns_that_the_others_queue_pair_broke"]
                * (self.adapter == "irdma"))


def suites_in(*directories: str) -> list[str]:
    return [source.stem for directory in directories
            for source in sorted((SELFTESTS / directory).iterdir())]


def without(suites: list[str], *names: str) -> list[str]:
    return [suite for suite in suites if suite not in names]


STREAM = suites_in("stream")
USUAL = STREAM + suites_in("ibs", "rdma", "upgrade")
CONTROL = suites_in("control")
FAILURE = suites_in("failure")
SCRIPTS = suites_in("scripts")
COMPAT = ["queues32", "refusals32"]
ON_STOCK = USUAL + CONTROL + SCRIPTS + FAILURE + COMPAT
# These depend on barriers and lock hand-overs, which only two real cores put to the test.
PARALLEL = ["races", "exerciser", "polling", "waiting", "lending"]
# These meet what kernels differ in: the socket operations, the options that the core keeps,
# pinning, ports, and rxe's teardown.
PER_KERNEL = ["connecting", "closing", "options", "writing", "regions", "lifetime", "devices",
              "churn", "detours", "obstacles", "following", "lending", "runs"]
# And these meet what iWARP and siw differ in.
PER_DRIVER = ["connecting", "closing", "transfers", "failures", "silence", "peers", "beside_tcp",
              "second_upgrader", "lending"]
# Last are those that close listeners at any moment, after which siw may stop lockdep.
# Churn crashes siw itself within minutes, in ways that docs/kernel-bugs.md lists.
ON_SIW = suites_in("rdma", "stream", "upgrade") + without(FAILURE[::-1], "churn")
USERLAND = suites_in("userland") + ["tagged_tsan"]
PROGRAMS = suites_in("programs")
COUNTED = suites_in("counted")
ON_HOST = suites_in("host")
STRICT = suites_in("strict")
IN_PAIRS = ["two_hosts", "two_cables", "first_day"]
ALL = ["kunit", "old_release", *IN_PAIRS, *ON_HOST, *ON_STOCK, *USERLAND, *PROGRAMS, *STRICT,
       *suites_in("debug", "stock", "rigged", "counted", "newest", "long")]


def short_plan() -> list[Job]:
    """
    Every test of the module runs once under KASAN and lockdep, and elsewhere only if it meets
    something different there. Jobs start in this order, which keeps two cores busy to the end.
    """
    return [
        Job("two hosts", "", ["two_hosts", "two_cables"], cores=2),
        Job("debug parallel", "debug", PARALLEL, cores=2, brief=True),
        Job("debug", "debug", ["kunit", *without(USUAL, *PARALLEL)], brief=True),
        Job("debug failure", "debug",
            [*CONTROL, *without(FAILURE, *PARALLEL), *suites_in("debug")], brief=True, kills=300),
        Job("6.12", "6.12", [*STREAM, "regions", "transfers", *COMPAT, *SCRIPTS,
                             *suites_in("rigged", "stock", "userland"), *PROGRAMS],
            rest_of=[*STREAM, "regions", "transfers"]),
        Job("host", "", ON_HOST),
        Job("debug siw", "debug", PER_DRIVER, "siw", brief=True),
        Job("debug strict mlx5", "debug", ["closing", "transfers", "failures", "churn"], brief=True,
            kills=100, adapter="mlx5"),
        Job("debug strict own", "debug", ["quirks_iwarp", "catches", "dmabufs"], brief=True,
            adapter="none"),
        Job("6.12 strict own", "6.12", ["quirks"], adapter="none"),
        Job("6.12 counted", "6.12", COUNTED, counted=True),
        Job("7.3", "7.3", ["kunit", *PER_KERNEL, "ports", *suites_in("newest")], brief=True,
            kills=100),
        Job("6.1", "6.1", [*PER_KERNEL, "ports", "neighbours"], brief=True, kills=100),
    ]


def long_adapter_plan() -> list[Job]:
    """irdma over siw takes no regions, which the kills and some failure suites need too."""
    everything = {"stream": STREAM, "rdma": suites_in("rdma"), "failure": FAILURE}
    streams = {"stream": [*STREAM, "peers", "silence", "beside_tcp"]}
    jobs = [Job("debug strict own", "debug", STRICT, cores=2, adapter="none")]
    for kernel, adapter, driver, parts in [
            ("debug", "mlx5", "rxe", everything), ("6.12", "mlx5", "rxe", everything),
            ("6.12", "bnxt_re", "rxe", everything), ("6.12", "irdma", "rxe", everything),
            ("6.12", "hns", "rxe", {"rdma": suites_in("rdma")}),
            ("debug", "irdma", "siw", streams), ("debug", "erdma", "siw", {"all": ON_SIW})]:
        jobs += [Job(f"{kernel} strict {adapter} {driver} {part}", kernel, suites, driver,
                     cores=2 if driver == "rxe" else 1, kills=2000, adapter=adapter)
                 for part, suites in parts.items()]
    return jobs


def long_plan() -> list[Job]:
    """The whole matrix. A job is the unit that can be chosen, and that a resumed run skips."""
    jobs = [Job("two hosts siw", "", ["two_hosts", "two_cables"], "siw", cores=2),
            Job("host", "", ON_HOST)]
    jobs += [Job("two hosts rxe", "", [*IN_PAIRS, "old_release"], cores=2),
             Job("debug siw breaks", "debug", ["breaks", "sessions"], "siw"),
             Job("debug strict mlx5 breaks", "debug", ["breaks"], adapter="mlx5")]
    for kernel in KERNELS:
        # The rule's tests need the firewall, IPsec, kTLS and MPTCP, which only Debian's have.
        scripts = without(SCRIPTS, "rule") if kernel in BUILT_HERE else SCRIPTS
        parts = {"stream": STREAM, "rdma": without(USUAL, *STREAM) + COMPAT,
                 "control": ["kunit"] * (kernel in BUILT_HERE) + CONTROL + scripts,
                 "failure": FAILURE}
        if kernel == "debug":
            parts["own"] = suites_in("debug") + ["tagged", "wrap"]
        elif kernel == "7.3":
            parts["own"] = ["tagged", "scale"] + PROGRAMS + suites_in("newest", "long")
        else:
            parts["own"] = (USERLAND + PROGRAMS + suites_in("stock", "long")
                            + suites_in("rigged") * (kernel == "6.12"))
            jobs.append(Job(f"{kernel} counted", kernel, COUNTED, counted=True))
        jobs += [Job(f"{kernel} {part}", kernel, suites, cores=2) for part, suites in parts.items()]
    for kernel in LONG_KERNELS:
        jobs += [Job(f"{kernel} {part}", kernel, suites_in(part)) for part in ("stream", "rdma")]
    jobs += [Job(f"{kernel} siw", kernel, ON_SIW, "siw") for kernel in BUILT_HERE]
    return jobs + long_adapter_plan()


def adapter_plan(suites: list[str], kernels: list[str], driver: str, adapter: str) -> list[Job]:
    if adapter != "none" and driver not in ADAPTERS[adapter]:
        driver = ADAPTERS[adapter][0]
    needs_siw = driver == "siw" or "quirks_iwarp" in suites
    kernel = "debug" if needs_siw or kernels == ["debug"] else "6.12"
    return [Job(f"{kernel} strict {adapter}", kernel, suites, driver, brief=kernel == "debug",
                adapter=adapter)]


def named_plan(suites: list[str], kernels: list[str], driver: str, adapter: str) -> list[Job]:
    for suite in suites:
        if suite not in ALL:
            sys.exit(f"no suite is called '{suite}': choose from {' '.join(sorted(ALL))}")
    if suites[0] in ("old_release", *IN_PAIRS, *ON_HOST):
        return [Job("host", "", suites, driver)]
    if adapter or suites[0] in STRICT:
        return adapter_plan(suites, kernels, driver, adapter or "none")
    if suites[0] in suites_in("debug"):
        kernels = ["debug"]
    elif suites[0] in COUNTED:
        return [Job(f"{kernel} counted", kernel, suites, counted=True)
                for kernel in (kernels if len(kernels) == 1 else ["6.12"])]
    elif suites[0] in suites_in("rigged"):
        kernels = ["6.12"]
    elif suites[0] in suites_in("newest"):
        kernels = ["7.3"]
    elif driver == "siw" or suites[0] == "kunit":
        kernels = [kernel for kernel in kernels if kernel in BUILT_HERE] or ["debug"]
    return [Job(kernel if driver == "rxe" else f"{kernel} {driver}", kernel, suites, driver,
                brief=kernel == "debug") for kernel in kernels]
