# SPDX-License-Identifier: GPL-2.0
"""The interfaces of a source tree, in parts. Each builds what it needs in the tree's build/."""

import importlib
import os
import re
import subprocess
from collections.abc import Callable
from pathlib import Path

from declarations import Entries, declared
from ledger import AT_THE_END, WITH_A_VERSION, parse

# This way mypy passes with or without stubs for it.
yaml = importlib.import_module("yaml")

HERE = Path(__file__).resolve().parent


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def headers(top: Path) -> Entries:
    paths = sorted([*top.glob("uapi/**/*.h"), *top.glob("userlib/include/**/*.h")])
    entries = declared(top, paths)
    text = "".join(path.read_text() for path in paths)

    growing = re.findall(r"Grows at the end(?:(?!\*/).)*\*/\n(struct \w+) {", text, re.S)
    growing += re.findall(r"IBS_IOC_\w+\s+_IO[WR]+\(.*(struct \w+)\)", text)
    entries |= {f"growth of {struct}": AT_THE_END for struct in growing}
    # The library fills these, and is not told how much of one its caller knows.
    return entries | {f"growth of {name}": WITH_A_VERSION for name in entries
                      if re.fullmatch(r"struct ibs_(\w+_entry|event|record)", name)}


def netlink(top: Path) -> Entries:
    """What the header's numbers leave unsaid."""
    spec = yaml.safe_load((top / "uapi/netlink/ibs.yaml").read_text())

    def describe(member: dict[str, object], *without: str) -> str:
        return ", ".join(f"{key} {value}" for key, value in sorted(member.items())
                         if key not in ("name", "doc", *without))

    entries = {f"attribute {group['name']}.{attribute['name']}": describe(attribute)
               for group in spec["attribute-sets"] for attribute in group["attributes"]}
    for operation in spec["operations"]["list"]:
        name = f"operation {operation['name']}"
        entries[name] = describe(operation, "do", "dump")
        entries |= {f"{name} {mode} {way} {attribute}": "present"
                    for mode in ("do", "dump") for way in ("request", "reply")
                    for attribute in operation.get(mode, {}).get(way, {}).get("attributes", [])}
    return entries


def build_library(top: Path) -> Path:
    output("env", "-u", "MAKEFLAGS", "make", "-s", f"-j{os.cpu_count()}", "-C", top / "userlib",
           "CFLAGS=-O0", "../build/lib/libibs.so")
    return top / "build/lib/libibs.so"


def library(top: Path) -> Entries:
    text = output("env", "LC_ALL=C", "readelf", "--wide", "--dynamic", "--dyn-syms",
                  build_library(top))
    entries = {"soname": name for name in re.findall(r"Library soname: \[(.*)\]", text)}
    # An old version stays good when it ceases to be the default, which @@ marks.
    return entries | {f"symbol {name.replace('@@', '@')}": kind for kind, name in sorted(
        re.findall(r" (\w+) +(?:GLOBAL|WEAK) +\w+ +\d+ (\S+)$", text, re.M))}


def command_line(command: str, source: str) -> Entries:
    entries = {f"{command} --{name}": argument.replace("_", " ")
               for name, argument in re.findall(r'{ "([\w-]+)", (\w+_argument),', source)}
    for letters in re.findall(r'getopt_long\(argc, argv, "(.*?)"', source):
        entries |= {f"{command} -{letter}": "required argument" if colon else "no argument"
                    for letter, colon in re.findall(r"(\w)(:?)", letters)}
    words = re.findall(r'strcmp\(argv\[\d\], "(.*?)"\)', source)
    for table in re.findall(r"_names\[\w*\] = {(.*?)}", source, re.S):
        words += re.findall(r'"(.*?)"', table)
    return entries | {f"{command} {word}": "word" for word in words}


def command(top: Path) -> Entries:
    sources = {path.name: path.read_text() for path in top.glob("userlib/tool/*.[ch]")}
    common = sources["tool.h"] + sources["options.c"]
    entries = command_line("ibs", sources["main.c"])
    for name, function in re.findall(r'{ "([\w-]+)", (\w+) }', sources["main.c"]):
        [source] = (text for text in sources.values()
                    if f"int {function}(int argc, char **argv)\n" in text)
        source += sources.get(f"{name}_common.c", "")
        if '"change.h"' in source:
            source += sources["change.h"] + sources["change.c"]
        if re.search("COMMON_OPTIONS|parse_common_options", source):
            source += common
        entries |= {f"ibs {name}": "command"} | command_line(f"ibs {name}", source)
    return entries


def vectors(top: Path, name: str, *options: str | Path) -> Entries:
    program = top / "build" / name
    program.parent.mkdir(exist_ok=True)
    output("clang", "-std=gnu2x", "-Wall", "-Werror", f"-I{top}/uapi", HERE / f"{name}.c",
           *options, "-o", program)
    return parse(output(program))


def wire(top: Path) -> Entries:
    kernel = output(HERE.parent / "harness/kernel.sh", "source").strip()
    names = re.findall(r"^(?:#define |\t)(IBS_\w+)[ \t]",
                       (top / "kmod/base/wire.h").read_text(), re.M)
    return vectors(top, "wire_vectors", top / "kmod/base/wire.c", "-iquote", top / "kmod",
                   "-include", HERE.parent / "fuzz/kernel.h",
                   "-isystem", f"{kernel}/tree/tools/include",
                   "-DCONSTANTS(X)=" + " ".join(f"X({name});" for name in names))


def tagged(top: Path) -> Entries:
    built = build_library(top)
    return declared(top, [top / "userlib/lib/tagged/frame.h"]) | vectors(
        top, "tagged_vectors", f"-I{top}/userlib/include", built, f"-Wl,-rpath,{built.parent}")


PARTS: dict[str, Callable[[Path], Entries]] = {
    part.__name__: part for part in (headers, netlink, library, command, wire, tagged)}
