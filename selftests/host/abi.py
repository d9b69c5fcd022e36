#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""The ABI, held against its record in selftests/abi. With --record, records what is new."""

import functools
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(TOP / "selftests/abi"), str(TOP / "selftests/lib")]

import ledger  # noqa: E402
import survey  # noqa: E402
import tap  # noqa: E402

RECORD = TOP / "selftests/abi"
SCRATCH = tempfile.TemporaryDirectory(prefix="ibs-abi-")
UAPI, NETLINK, LIBIBS = "uapi/linux/ibs.h", "uapi/linux/ibs_netlink.h", "userlib/include/libibs.h"
MAP = "userlib/lib/libibs.map"


@functools.cache
def pristine():
    """A copy of the sources, so that what is surveyed is never a stale build."""
    top = Path(SCRATCH.name, "pristine").resolve()
    for directory in "uapi", "userlib", "kmod":
        shutil.copytree(TOP / directory, top / directory,
                        ignore=shutil.ignore_patterns("*.o", ".*"))
    shutil.copy2(TOP / "VERSION", top)
    return top


@functools.cache
def present(part):
    return survey.PARTS[part](pristine())


def everything():
    return {part: present(part) for part in survey.PARTS}


def compare(record, parts):
    """All parts are judged together, as a struct may grow only if a symbol has a new version."""
    old, new = {}, {}
    for part, entries in parts.items():
        old |= ledger.read(record / f"{part}.txt")
        new |= entries
    return ledger.judge(old, new)


def describe_breaks(verdict):
    return "".join(f"\nABI break: {name} {fault}" for name, fault in verdict.breaks.items())


def check(record, parts):
    verdict = compare(record, parts)
    assert not verdict.breaks, describe_breaks(verdict)
    assert not verdict.additions, "".join(
        f"\nnot recorded: {name} = {value}" for name, value in verdict.additions.items()) + \
        "\nIf that is to last for ever, run selftests/host/abi.py --record and commit the result."


def add_to(record, parts):
    """Returns the number of lines added."""
    verdict = compare(record, parts)
    if verdict.breaks:
        sys.exit("nothing was recorded:" + describe_breaks(verdict))
    for part, entries in parts.items():
        ledger.append(record / f"{part}.txt", {name: value for name, value in entries.items()
                                               if name in verdict.additions})
    return len(verdict.additions)


def mutated(part, *edits):
    """Surveys a part of a copy with edits, each a file, a text in it and its replacement."""
    present(part)
    top = Path(tempfile.mkdtemp(dir=SCRATCH.name), "tree").resolve()
    shutil.copytree(pristine(), top, symlinks=True)
    for file, old, new in edits:
        text = (top / file).read_text()
        assert old in text, f"{file} no longer has {old!r}"
        (top / file).write_text(text.replace(old, new, 1))
    return survey.PARTS[part](top)


def breaks(part, *edits):
    return ledger.judge(present(part), mutated(part, *edits)).breaks.keys()


def last_field(file, struct, field):
    """An edit that puts a field at the end of a struct."""
    text = (pristine() / file).read_text()
    start = text.index(f"struct {struct} {{")
    body = text[start:text.index("\n};", start)]
    return file, body, f"{body}\n{field};"


@contextmanager
def raises(kind, words):
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"nothing said {words!r}")


def fresh_record():
    record = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    add_to(record, {"headers": present("headers")})
    return record


@tap.test
def the_abi_is_as_recorded():
    check(RECORD, everything())


@tap.test
def no_two_parts_share_a_name():
    names = [name for entries in everything().values() for name in entries]
    assert len(names) == len(set(names))


@tap.test
def the_library_exports_what_its_header_declares():
    def names(part, kind):
        return {name.split()[1].split("@")[0] for name in present(part) if name.startswith(kind)}

    differing = names("headers", "function ") ^ names("library", "symbol ")
    assert names("library", "symbol ") and not differing, differing


@tap.test
def the_kernel_has_one_layout_for_all_programs():
    entries = survey.declared(pristine(), sorted(pristine().glob("uapi/linux/*.h")))
    for name, value in entries.items():
        if "32-bit" in value:
            assert "align" in value and len(set(ledger.numbers(value, "size"))) == 1, name
    assert "struct ibs_submit" in entries


@tap.test
def a_changed_number_or_prototype_is_a_break():
    assert breaks("headers",
                  (UAPI, "IBS_ZONE\t\t5", "IBS_ZONE\t\t6"),
                  (UAPI, "#define IBS_REGION_RELAXED", "#define IBS_REGION_LOOSE"),
                  (UAPI, "X(BUSY,\t\t\t8)", "X(BUSY, 200)"),
                  (UAPI, "65,\tETIME)", "65, ETIMEDOUT)"),
                  (UAPI, "_IO(IBS_IOC_TYPE, 0x08)", "_IO(IBS_IOC_TYPE, 0x18)"),
                  (UAPI, "_IOW(IBS_IOC_TYPE, 0x06", "_IOWR(IBS_IOC_TYPE, 0x06"),
                  (NETLINK, "IBS_A_SUBNET_PREFIX,", "IBS_A_SUBNET_NEW, IBS_A_SUBNET_PREFIX,"),
                  (NETLINK, '"devices"', '"ports"'),
                  (LIBIBS, "ibs_cancel(int sock)", "ibs_cancel(int sock, int flags)")) == {
        "constant IBS_ZONE", "constant IBS_REGION_RELAXED", "constant IBS_REASON_BUSY",
        "macro IBS_STATUS_LIST DEADLINE", "ioctl IBS_IOC_ABORT", "ioctl IBS_IOC_FLUSH",
        "constant IBS_A_SUBNET_PREFIX", "constant IBS_MCGRP_DEVICES", "function ibs_cancel"}


@tap.test
def a_changed_layout_is_a_break():
    assert breaks("headers",
                  (UAPI, "__u32\tstate;", "__u32 reason_;"),
                  (UAPI, "__be32\t\tkey;", "__u32 key;"),
                  (UAPI, "__s32\t\tfd;\n\t__u32\t\tflags;", "__u32 flags; __s32 fd;"),
                  # Only a 32-bit program sees this one.
                  (UAPI, "__aligned_u64\tregion;\n};", "__u64 region;\n};"),
                  last_field(UAPI, "ibs_piece", "__aligned_u64 more"),
                  last_field(LIBIBS, "ibs_zone_entry", "size_t more"),
                  last_field(LIBIBS, "ibs_port_entry", "bool in_padding")) == {
        "struct ibs_info.state", "struct ibs_info.reason_", "struct ibs_remote.key",
        "struct ibs_domain_attach.fd", "struct ibs_domain_attach.flags",
        "struct ibs_region_deregister", "struct ibs_piece", "struct ibs_piece.more",
        "struct ibs_zone_entry", "struct ibs_zone_entry.more", "struct ibs_port_entry.in_padding"}


@tap.test
def an_entry_may_grow_with_a_new_symbol_version():
    old = present("headers") | present("library")
    new = old | mutated("headers", last_field(LIBIBS, "ibs_zone_entry", "size_t more"))
    assert ledger.judge(old, new | {"symbol ibs_new@LIBIBS_99": "FUNC"}).breaks
    assert not ledger.judge(old, new | {"symbol ibs_list_zones@LIBIBS_99": "FUNC"}).breaks


@tap.test
def a_changed_attribute_is_a_break():
    spec = "uapi/netlink/ibs.yaml"
    assert breaks("netlink", (spec, "name: guid, type: u64", "name: guid, type: u32"),
                  (spec, "[ name, subnet ]", "[ name ]")) == {
        "attribute device.guid", "operation zone-get dump reply subnet",
        "operation zone-set do request subnet"}


@tap.test
def a_changed_symbol_or_soname_is_a_break():
    assert breaks("library", (MAP, "\tibs_abort;\n", ""), (MAP, "\tibs_write;\n", ""),
                  (MAP, "LIBIBS_1.0 {", "OTHER { global: ibs_write; };\nLIBIBS_1.0 {"),
                  ("userlib/Makefile", "libibs.so.1", "libibs.so.2")) == {
        "symbol ibs_abort@LIBIBS_1.0", "symbol ibs_write@LIBIBS_1.0", "soname"}


@tap.test
def a_changed_flag_is_a_break():
    assert breaks("command", ("userlib/tool/sockets.c", '"info", no_', '"info", required_'),
                  ("userlib/tool/stat.c", '{ "prometheus"', '{ "metrics"'),
                  ("userlib/tool/change.c", '(argv[0], "zone")', '(argv[0], "area")')) == {
        "ibs sockets --info", "ibs stat --prometheus", "ibs set zone"}


@tap.test
def a_changed_wire_is_a_break():
    source = "kmod/base/wire.c"
    assert breaks("wire", (source, "cpu_to_be16(hello->source_port)", "hello->source_port"),
                  (source, "len < sizeof(*wire) || wire->", "len != sizeof(*wire) || wire->"),
                  (source, "case IBS_REJECT_BUSY:", "case 9:"),
                  (source, "cpu_to_be64(header->length)", "header->length"),
                  (source, "return body_len > 0;", "return body_len > 1;"),
                  ("kmod/base/wire.h", "IBS_MAX_CREDITS\t\t255U", "IBS_MAX_CREDITS 127U")) == {
        "encode hello, full", "decode hello, padded", "decode reject, code 2",
        "encode message, NOTIFY", "decode message, 03210102", "decode message, 0b210102",
        "wire IBS_MAX_CREDITS"}


@tap.test
def a_changed_greeting_or_frame_is_a_break():
    directory = "userlib/lib/tagged/"
    assert breaks("tagged", (directory + "link.c", "htobe64(endpoint->id)", "endpoint->id"),
                  (directory + "calls.c", "htobe64(tag)", "tag"),
                  (directory + "reader.c", "be64toh(frame.tag)", "frame.tag")) == {
        "encode greeting, with ffff for the right port", "encode frame",
        "decode greeting and frame"}


@tap.test
def an_addition_fails_until_it_is_appended():
    record = fresh_record()
    before = (record / "headers.txt").read_text()
    parts = {"headers": mutated(
        "headers", (UAPI, "#define SOL_IBS", "#define UNPREFIXED 9\n#define SOL_IBS"),
        (NETLINK, "IBS_A_SUBNET_PREFIX,", "IBS_A_SUBNET_PREFIX, IBS_A_SUBNET_NEW,"),
        (UAPI, "__be32\t\treserved;", "__be32 used;"),
        (LIBIBS, "struct ibs_pool;", "struct ibs_pool; struct novel { int a; }; int call(void);"),
        last_field(UAPI, "ibs_info", "__aligned_u64 more"),
        last_field(UAPI, "ibs_submit", "__aligned_u64 more"))}
    with raises(AssertionError, "abi.py --record"):
        check(record, parts)

    add_to(record, parts)
    check(record, parts)
    after = (record / "headers.txt").read_text()
    assert after.startswith(before)
    assert ledger.parse(after[len(before):]).keys() == {
        "constant UNPREFIXED", "constant IBS_A_SUBNET_NEW", "struct ibs_remote.used",
        "struct novel", "struct novel.a", "function call", "struct ibs_info",
        "struct ibs_info.more", "struct ibs_submit", "struct ibs_submit.more",
        "struct ibs_submission", "struct ibs_submission.submit", "ioctl IBS_IOC_SUBMIT"}
    assert {"struct ibs_info", "ioctl IBS_IOC_SUBMIT"} <= \
        compare(record, {"headers": present("headers")}).breaks.keys()


@tap.test
def a_break_is_never_recorded():
    record = fresh_record()
    before = (record / "headers.txt").read_text()
    parts = {"headers": present("headers") | {"constant AF_IBS": "28", "constant NEW": "1"}}
    with raises(AssertionError, "ABI break: constant AF_IBS was 27, and is now 28"):
        check(record, parts)
    with raises(SystemExit, "ABI break: constant AF_IBS"):
        add_to(record, parts)
    assert (record / "headers.txt").read_text() == before


with SCRATCH:
    if sys.argv[1:] == ["--record"]:
        print(f"{add_to(RECORD, everything())} entries added to {RECORD.relative_to(TOP)}")
    else:
        sys.exit(tap.main())
