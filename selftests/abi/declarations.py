# SPDX-License-Identifier: GPL-2.0
"""All that some C headers declare, as the compiler sees it for 64-bit and 32-bit programs."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Entries = dict[str, str]
Node = dict[str, Any]
# A name, a format for its value, and the C expressions that fill the format.
Question = tuple[str, str, list[str]]

BOUNDARY = "own_declarations_follow"


def clang(source: str, *options: str) -> str:
    return subprocess.check_output(["clang", *options, "-x", "c", "-o", "-", "-"], input=source,
                                   text=True)


def preprocess(source: str, options: list[str], top: Path) -> tuple[str, dict[str, str]]:
    """Gives the text with the system's part before BOUNDARY, and the macros from under top."""
    system: list[str] = []
    own = [f"int {BOUNDARY};"]
    macros = {}
    part = system
    for line in clang(source, "-E", "-dD", *options).splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            part = own if marker[1].startswith(f"{top}/") else system
        elif not line.startswith("#"):
            part.append(line)
        elif part is own and (macro := re.match(r"#define (\w+)(.*)", line)):
            macros[macro[1]] = macro[2].rstrip()
        elif line.startswith("#undef "):
            macros.pop(line.split()[1], None)
    return "\n".join(system + own), macros


def own_nodes(text: str) -> list[Node]:
    tree = json.loads(clang(text, "-fsyntax-only", "-Xclang", "-ast-dump=json"))
    nodes: list[Node] = tree["inner"]
    return nodes[[node.get("name") for node in nodes].index(BOUNDARY) + 1:]


def children(node: Node, kind: str) -> list[Node]:
    return [child for child in node.get("inner", []) if child["kind"] == kind]


def ask_macro(name: str, definition: str) -> Iterator[Question]:
    if definition.startswith("("):
        yield f"macro {name}", f"arguments {definition.split(')')[0].count(',') + 1}", []
        # The enum has the first two columns of a list.
        for row, rest in re.findall(r"\bX\((\w+), \w+, ([^)]+)\)", definition):
            yield f"macro {name} {row}", rest, []
    elif definition.startswith(' "'):
        yield f"constant {name}", definition.strip(), []
    elif definition.startswith(" _IO"):
        argument = re.search(r"struct \w+", definition)
        yield f"ioctl {name}", f"{argument[0] if argument else 'void'}, {{:#010x}}", [name]
    elif definition:
        yield f"constant {name}", "{}", [name]


def ask_enum(node: Node) -> Iterator[Question]:
    names = [child["name"] for child in children(node, "EnumConstantDecl")]
    for name in names:
        # Netlink's pair of names for the last id rises with each new one.
        if not name.startswith("__") and f"__{name}" not in names:
            yield f"constant {name}", "{}", [name]


def fields_of(node: Node) -> Iterator[Node]:
    yield from (field for field in children(node, "FieldDecl") if "name" in field)
    for inner in children(node, "RecordDecl"):
        yield from fields_of(inner)


def ask_struct(node: Node) -> Iterator[Question]:
    struct = f"{node['tagUsed']} {node['name']}"
    yield struct, "size {}, align {}", [f"sizeof({struct})", f"_Alignof({struct})"]
    for field in fields_of(node):
        name, kind = field["name"], field["type"]["qualType"]
        yield f"{struct}.{name}", f"{kind}, offset {{}}, size {{}}", [
            f"__builtin_offsetof({struct}, {name})", f"sizeof((({struct} *)0)->{name})"]


def ask_node(node: Node) -> Iterator[Question]:
    if node["kind"] == "EnumDecl":
        yield from ask_enum(node)
    elif node["kind"] == "RecordDecl":
        yield from ask_struct(node) if node.get("completeDefinition") else ()
    elif node["kind"] == "FunctionDecl":
        linkage = "inline" if node.get("storageClass") == "static" else "function"
        yield f"{linkage} {node['name']}", node["type"]["qualType"], []
    elif node["kind"] != "StaticAssertDecl":
        yield f"declaration {node['name']}", node["type"]["qualType"], []


def evaluate(source: str, options: list[str], expressions: list[str]) -> dict[str, int]:
    """Reads the values from the compiler's output, so that no 32-bit program need run."""
    source += "".join(f"const long long value{i}[] = {{ 1 + (({each}) < 0), {each} }};\n"
                      for i, each in enumerate(expressions))
    found = re.findall(r"^@value(\d+) = .*\[i64 ([12]), i64 (-?\d+)\]",
                       clang(source, "-S", "-emit-llvm", "-w", *options), re.M)
    return {expressions[int(i)]: int(value) if sign == "2" else int(value) % 2**64
            for i, sign, value in found}


def declared(top: Path, headers: list[Path]) -> Entries:
    """Where a 32-bit program has another value, that follows the 64-bit one."""
    source = "".join(f'#include "{header}"\n' for header in headers)
    options = [f"-I{top}/uapi"]
    text, macros = preprocess(source, options, top)
    questions = [each for macro in macros.items() for each in ask_macro(*macro)]
    questions += [each for node in own_nodes(text) for each in ask_node(node)]

    expressions = [each for _, _, asked in questions for each in asked]
    models = [evaluate(source, [*options, model], expressions) for model in ("-m64", "-m32")]
    entries = {}
    for name, form, asked in questions:
        wide, narrow = (form.format(*(model[each] for each in asked)) for model in models)
        entries[name] = wide if wide == narrow else f"{wide}; 32-bit: {narrow}"
    return entries
