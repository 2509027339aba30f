"""Creates a conda environment with py-rattler, for machines without micromamba, mamba or conda.

Usage: create_environment.py PREFIX CACHE PACKAGE...
"""

import asyncio
import re
import sys
from pathlib import Path

import rattler


def match_spec(package: str) -> str:
    """From conda's name=version=build to the form with spaces, the only one that rattler takes."""
    name, *rest = re.split(r"(?<![<>!=~])=(?!=)", package)
    if not rest:
        return name
    version, *build = rest
    if not version.endswith("*"):
        version = f"=={version}" if build else f"{version}.*"
    return " ".join([name, version, *build])


async def create(prefix: Path, cache: Path, packages: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [match_spec(package) for package in packages],
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env()),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
