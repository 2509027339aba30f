"""What pyproject.toml says of the wheel, in the forms that pip reads."""

import re
import sys
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).resolve().parents[2]
PLATFORM = "manylinux_2_28_x86_64"
TAG = f"py3-none-{PLATFORM}"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
VERSION = re.findall(r"project\(flowrun VERSION ([0-9.]+)", (ROOT / "CMakeLists.txt").read_text(encoding="utf-8"))[0]


def headers(name: str, summary: str, *more: str) -> str:
    lines = [
        "Metadata-Version: 2.4",
        f"Name: {name}",
        f"Version: {VERSION}",
        f"Summary: {summary}",
        f"License-Expression: {PROJECT['license']}",
        f"Requires-Python: {PROJECT['requires-python']}",
    ]
    return "".join(f"{line}\n" for line in [*lines, *more])


def dist_info(metadata: str) -> dict[str, str]:
    return {
        "METADATA": metadata,
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: flowrun\nRoot-Is-Purelib: false\nTag: {TAG}\n",
    }


def of_flowrun() -> dict[str, str]:
    """The texts in the .dist-info folder, by name."""
    lines = [f"Requires-Dist: {package}" for package in PROJECT["dependencies"]]
    for extra, packages in PROJECT["optional-dependencies"].items():
        lines += [f"Provides-Extra: {extra}", *(f'Requires-Dist: {each}; extra == "{extra}"' for each in packages)]
    head = headers(PROJECT["name"], PROJECT["description"], *lines, "Description-Content-Type: text/markdown")
    readme = (ROOT / PROJECT["readme"]).read_text(encoding="utf-8")
    scripts = "".join(f"{name} = {function}\n" for name, function in PROJECT["scripts"].items())
    return dist_info(f"{head}\n{readme}") | {"entry_points.txt": f"[console_scripts]\n{scripts}"}


def of_checks() -> dict[str, str]:
    summary = "Checks and times flowrun on a host with GPUs"
    return dist_info(headers("flowrun-checks", summary, f"Requires-Dist: flowrun[train]=={VERSION}"))
