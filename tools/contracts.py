"""Prints docs/contracts.md, from the comments of the structs in sdk/include/flowrun/contracts/."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1] / "sdk/include/flowrun/contracts"
ORDER = [
    "run",
    "stream",
    "batch",
    "onnx",
    "step_result",
    "exchange",
    "report",
    "snapshot",
    "display",
    "charts",
    "recipe",
]
STRUCT = re.compile(
    r"((?:^// .*\n)+)struct (\w+)(?: : (\w+))? \{\n((?s:.*?))  FLOWRUN_MEMBERS\(([^)]*)\)", re.MULTILINE
)
MEMBER = re.compile(r"  (\S.*?) (\w+)(?: = [^;]*|\{[^;]*\})?;(?: +// (.*))?")
PLAIN_TYPES = {"bool": "boolean", "int": "integer", "int64_t": "integer", "double": "number", "string": "text"}
INTRODUCTION = """\
# The tables of the C interface

Stages and the runtime pass each other tables of keys and values. Each table has a struct in
[flowrun/contracts/](../sdk/include/flowrun/contracts), whose members are named as its keys are.

```text
void setup(flowrun::Setup& setup) {
  namespace contract = flowrun::contract;
  seed = contract::run_of(setup).seed;           // the same as setup.run["seed"].integer()
  classes = contract::stream_of(setup).classes;
  set_key(setup.stream, &contract::Stream::task, "classification");
}
```

With the structs, a misspelt key fails to compile. `from_value<T>(table)` reads a whole table, and `to_value` writes it
back. Keys that the struct does not know survive that round trip, so a stage may add keys of its own. `get_key` and
`set_key` reach one key of a table, or one attribute of a sample. A missing key reads as its member's default.
A `Value` also takes a member wherever it takes a key, as in `setup.run[&contract::Run::seed]`.

Below, the *host* is the runtime, as a stage sees it. A *slice* is one replica's part of a batch. A *painter* is a stage
that draws samples, as for `flowrun preview`.

This page is generated from the structs' comments, by `python3 tools/contracts.py > docs/contracts.md`."""


def type_text(code: str) -> str:
    code = code.removeprefix("std::")
    if found := re.fullmatch(r"(\w+)<(.*?)(?:, (\d+))?>", code):
        forms = {
            "optional": "{}, optional",
            "vector": "list of {}",
            "array": "list of {1} {0}s",
            "ByName": "table of {}",
        }
        return forms[found[1]].format(type_text(found[2]), found[3])
    return "any" if code == "Value" else PLAIN_TYPES.get(code, f"[{code}](#{code.lower()})")


def table_lines(body: str, names: list[str]) -> Iterator[str]:
    """Adds the members' names to `names`. A comment that ends in a colon begins a new table."""
    heading = ["", "| key | type | meaning |", "|---|---|---|"]
    yield from heading
    above = ""
    for line in filter(None, body.splitlines()):
        if line.startswith("  // ") and line.endswith(":"):
            yield from ["", line.removeprefix("  // "), *heading]
        elif line.startswith("  // "):
            above += line.removeprefix("  //")
        elif (member := MEMBER.fullmatch(line)) and (member[3] or above):
            names.append(member[2])
            yield f"| `{member[2]}` | {type_text(member[1])} | {member[3] or above.strip()} |"
            above = ""
        else:
            sys.exit(f"{FOLDER}: this is no member with a comment:\n{line}")


def page_lines() -> Iterator[str]:
    yield INTRODUCTION
    members: dict[str, list[str]] = {}
    for header in sorted(FOLDER.glob("*.hpp"), key=lambda path: ORDER.index(path.stem)):
        source = header.read_text(encoding="utf-8")
        yield from ["", f"## {source.splitlines()[0].removeprefix('// ')}"]
        # A struct is declared after its parts, and is easier to read before them.
        sections = []
        for comment, name, base, body, listed in STRUCT.findall(source):
            members[name] = list(members.get(base, []))
            text = re.sub("^// ", "", comment, flags=re.MULTILINE).strip()
            text += f" It has the keys of {type_text(base)} too." if base else ""
            sections.append(["", f"### {name}", "", text, *table_lines(body, members[name])])
            if re.findall(r"\w+", listed) != members[name]:
                sys.exit(f"{header}: {name} must end with FLOWRUN_MEMBERS({', '.join(members[name])})")
        for section in [sections[-1], *sections[:-1]]:
            yield from section


if __name__ == "__main__":
    sys.stdout.buffer.write("".join(f"{line}\n" for line in page_lines()).encode())
