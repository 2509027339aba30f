"""The licences of the conda packages whose code is in the wheel."""

import json
import sys
from pathlib import Path

from toolchain import Toolchain

# Compiled into flowrun's own files, or into the supplement.
COMPILED_IN = {
    *("cli11", "cuda-cudart-static_linux-64", "cuda-nvtx-dev", "dlpack", "libboost-headers", "libstdcxx"),
    *("nlohmann_json", "rapidjson", "tomlplusplus", "xxhash"),
}


def licences_for(libraries: set[Path], toolchain: Toolchain) -> tuple[dict[str, Path], str]:
    """The texts by PACKAGE/FILE, and a list of the packages. Some packages name a licence and hold no text."""
    texts: dict[str, Path] = {}
    listing = []
    for prefix in (toolchain.environment.resolve(), toolchain.cuda.resolve()):
        wanted = {str(library.relative_to(prefix)) for library in libraries if library.is_relative_to(prefix)}
        for record in sorted(prefix.glob("conda-meta/*.json")):
            package = json.loads(record.read_text())
            if package["name"] not in COMPILED_IN and wanted.isdisjoint(package["files"]):
                continue
            listing.append(f"{package['name']} {package['version']}: {package.get('license', 'see its folder')}\n")
            folder = Path(package["extracted_package_dir"], "info/licenses")
            if not folder.parent.is_dir():
                print(f"the wheel lacks the licence of {package['name']}, since {folder} is gone", file=sys.stderr)
            files = [file for file in sorted(folder.rglob("*")) if file.is_file()]
            texts |= {f"{package['name']}/{file.relative_to(folder)}": file for file in files}
            for name in package["files"]:
                if name.startswith("share/licenses/") and (prefix / name).is_file():
                    texts[f"{package['name']}/{Path(name).name}"] = prefix / name
    head = "The wheel holds code from these packages of conda-forge, whose recipes name their sources.\n\n"
    return texts, head + "".join(listing)
