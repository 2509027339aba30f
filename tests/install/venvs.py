"""New virtual environments. Large packages are downloaded once, and then hard-linked into each."""

import atexit
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

KEPT = Path(os.environ["VENVS"])


def interpreter(version):
    """From outside the conda environments, which the tests hide."""
    folders = [*map(str, Path.home().glob(f".pyenv/versions/{version}.*/bin")), os.environ["PATH"]]
    outside = [folder for folder in ":".join(folders).split(":") if not Path(folder).is_relative_to(KEPT.parent)]
    if found := shutil.which(f"python{version}", path=":".join(outside)):
        return found
    raise FileNotFoundError(f"there is no python{version}\n  put it on the PATH, or install it with pyenv")


def packages_of(environment):
    return next(environment.glob("lib/python3.??/site-packages"))


def install(venv, *requirements, **variables):
    command = [
        venv / "bin/python",
        "-I",
        "-m",
        "pip",
        "install",
        "--quiet",
        "--root-user-action=ignore",
        "--disable-pip-version-check",
    ]
    subprocess.run([*command, *requirements], env=os.environ | variables, check=True)


def kept(version, *requirements):
    """A folder of these packages. Delete it to get their newest versions again."""
    venv = KEPT / "-".join([version, *requirements])
    if not (venv / ".complete").exists():
        subprocess.run([interpreter(version), "-m", "venv", "--clear", venv], check=True)
        install(venv, "--no-cache-dir", "--no-compile", *requirements)
        (venv / ".complete").touch()
    return packages_of(venv)


def create(version, packages=None):
    KEPT.mkdir(exist_ok=True)
    venv = Path(tempfile.mkdtemp(prefix="new-", dir=KEPT))
    atexit.register(shutil.rmtree, venv)
    subprocess.run([interpreter(version), "-m", "venv", venv], check=True)
    for source in packages.iterdir() if packages else []:
        if not source.name.startswith(("pip", "setuptools", "pkg_resources", "_distutils", "distutils", "__pycache__")):
            subprocess.run(["cp", "--archive", "--link", source, packages_of(venv)], check=True)
    return venv
