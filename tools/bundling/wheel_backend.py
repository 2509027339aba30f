"""The build backend that pip calls (PEP 517). tools/wheel does the work, in environments that it makes itself."""

import io
import os
import platform
import subprocess
import sys
import tarfile
from pathlib import Path

from wheel_metadata import ROOT, VERSION, of_flowrun


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: object = None) -> str:
    folder = Path(metadata_directory, f"flowrun-{VERSION}.dist-info")
    folder.mkdir()
    for name, text in of_flowrun().items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder.name


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None) -> str:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise SystemExit(f"this is {sys.platform} on {platform.machine()}\n  install flowrun on Linux for x86-64")
    command = ["bash", str(ROOT / "tools/wheel"), "--only", os.path.abspath(wheel_directory)]
    printed = subprocess.check_output(command, env=os.environ | {"FLOWRUN_INSTALLER_PYTHON": sys.executable}, text=True)
    return Path(printed.strip()).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """Of the files that git tracks."""
    top = f"flowrun-{VERSION}"
    with tarfile.open(Path(sdist_directory, f"{top}.tar.gz"), "w:gz") as archive:
        for name in subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")[:-1]:
            archive.add(ROOT / name, f"{top}/{name}", recursive=False)
        metadata = of_flowrun()["METADATA"].encode()
        entry = tarfile.TarInfo(f"{top}/PKG-INFO")
        entry.size = len(metadata)
        archive.addfile(entry, io.BytesIO(metadata))
    return f"{top}.tar.gz"
