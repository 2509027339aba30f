"""Makes the wheel from a CUDA build, and prints its path. tools/wheel runs it."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import wheel_metadata
from bundle import EXTERNAL, Bundle, programs_in
from elf_file import ElfFile
from licences import licences_for
from toolchain import Toolchain
from wheel_file import check_wheel, write_wheel
from wheel_metadata import PROJECT, ROOT, VERSION


def install(build: Path, top: Path, component: str) -> None:
    command: list[str | Path] = ["cmake", "--install", build, "--prefix", top, "--component", component]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def files_in(top: Path) -> set[Path]:
    return {path for path in top.rglob("*") if path.is_file()}


def load_stages(top: Path, toolchain: Toolchain) -> dict[str, Any]:
    """What each says of itself. The loader resolves every symbol of every plugin for that."""
    variables = {"PATH": os.defpath, "FLOWRUN_TORCH": str(toolchain.packages / "torch")}
    listing = subprocess.run([top / "bin/flowrun", "stages", "--json"], env=variables, capture_output=True, text=True)
    if listing.returncode != 0 or listing.stderr:
        raise SystemExit(f"{listing.stderr}the wheel's plugins do not all load")
    return {stage.pop("name"): stage for stage in json.loads(listing.stdout)}


def describe_external(top: Path, toolchain: Toolchain) -> None:
    """For runtime/plugin/stand_in.cpp. The plugins must still be able to reach the build's libraries."""
    (built,) = toolchain.packages.glob("torch-*.dist-info")
    torch = built.stem.removeprefix("torch-")
    if f"torch=={torch}" not in PROJECT["optional-dependencies"]["train"]:
        raise SystemExit(f"the trainer was built for torch {torch}\n  name that under `train` in pyproject.toml")
    stages, described = {}, load_stages(top, toolchain)
    for plugin in programs_in(top / "lib/flowrun/plugins"):
        if not EXTERNAL.isdisjoint(ElfFile(plugin).needed):
            schema = described[plugin.stem]
            del schema["file"]
            stages[plugin.stem] = {"abilities": schema.pop("abilities"), "schema": schema}
    (top / "share/flowrun/external.json").write_text(json.dumps({"torch": torch, "stages": stages}))


def make(build: Path, toolchain: Toolchain, out: Path, with_checks: bool, scratch: Path) -> list[Path]:
    top = scratch / "flowrun"
    install(build, top, "Unspecified")
    shutil.copytree(top / "python/flowrun", top, dirs_exist_ok=True)
    shutil.rmtree(top / "python")
    describe_external(top, toolchain)
    for script in top.glob("lib/cmake/flowrun/*.cmake"):
        script.write_bytes(toolchain.without_paths(script.read_bytes()))
    product, programs = files_in(top), programs_in(top)
    if with_checks:
        install(build, top, "checks")
    checks, everything = files_in(top) - product, programs_in(top)

    bundle = Bundle(top, toolchain)
    for_product = bundle.originals_for(programs)
    for_checks = {copy: source for copy, source in bundle.originals_for(everything).items() if copy not in for_product}
    bundle.make(scratch)
    load_stages(top, toolchain)
    checks |= set(for_checks)

    def write(name: str, files: set[Path], libraries: set[Path], about: dict[str, str], more: dict[str, Path]) -> Path:
        texts, listing = licences_for(libraries, toolchain)
        members = {str(file.relative_to(scratch)): file for file in sorted(files)} | more
        for member, file in {"LICENSE": ROOT / "LICENSE", **texts}.items():
            members[f"{name}-{VERSION}.dist-info/licenses/{member}"] = file
        return write_wheel(out, name, members, about | {"licenses/BUNDLED": listing})

    wheels = [write("flowrun", files_in(top) - checks, set(for_product.values()), wheel_metadata.of_flowrun(), {})]
    if with_checks:
        command = {f"flowrun_checks-{VERSION}.data/scripts/check-gpu": Path(__file__).with_name("check-gpu")}
        wheels.append(write("flowrun_checks", checks, set(for_checks.values()), wheel_metadata.of_checks(), command))
    return wheels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("build", "environment", "cuda", "baseline", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", action="store_true", help="make no wheel of the checks, and do not audit")
    options = parser.parse_args()
    toolchain = Toolchain(options.environment, options.cuda, options.baseline)
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="flowrun-wheel-") as scratch:
        wheels = make(options.build, toolchain, options.out.resolve(), not options.only, Path(scratch))
    if not options.only:
        check_wheel(wheels[0])
    print(*wheels, sep="\n")


if __name__ == "__main__":
    main()
