"""Installed copies of flowrun, and a user's shell to try them in."""

import functools
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import venvs

ROOT = Path(__file__).resolve().parents[2]
SCRATCH = tempfile.TemporaryDirectory(prefix="flowrun-install-")
TOP = Path(SCRATCH.name)
ENVIRONMENT = Path(os.environ["FLOWRUN_ENV"])
PYTORCH = Path(os.environ["PYTORCH"])
WHEELS = os.environ["WHEELS"].splitlines()  # flowrun's, and that of the checks
LONG = bool(WHEELS)
only_long = unittest.skipUnless(LONG, "tests/install/run --long runs it")


def call(*words):
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)


@functools.cache
def by_cmake():
    """The folder of its `flowrun` command."""
    call("cmake", "--install", os.environ["BUILD"], "--prefix", TOP / "first")
    return (TOP / "first").rename(TOP / "moved here") / "bin"


@functools.cache
def for_training():
    """A venv with both wheels and every extra. pip finds the CUDA build's PyTorch in it, and need not download that."""
    venv = venvs.create("3.12", venvs.packages_of(PYTORCH))
    venvs.install(venv, f"{WHEELS[0]}[train,parquet,mpi]", WHEELS[1], "cmake", "ninja")
    return venv


def usual():
    """The folders of the command and of the Python package, for tests that any installation would serve."""
    if LONG:
        return for_training() / "bin", venvs.packages_of(for_training())
    return by_cmake(), by_cmake().parent / "python"


class ShellCase(unittest.TestCase):
    """The system's programs come before the environment's, so its compiler builds the stages if it has one."""

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(dir=TOP))
        self.variables = {"HOME": str(TOP), "CUDA_VISIBLE_DEVICES": "none"}
        if not shutil.which("g++", path=os.defpath):
            self.variables |= {"CC": "x86_64-conda-linux-gnu-gcc", "CXX": "x86_64-conda-linux-gnu-g++"}
        self.launcher = []
        self.variables |= {"CMAKE_GENERATOR": "Ninja", "CMAKE_BUILD_PARALLEL_LEVEL": "2"}

    def use(self, *folders):
        self.variables["PATH"] = os.pathsep.join(map(str, [*folders, os.defpath, ENVIRONMENT / "bin"]))

    def use_alone(self, venv):
        """Empty folders are mounted over the checkout and the conda environments, for this test's commands."""
        self.variables["PATH"] = os.pathsep.join([str(venv / "bin"), os.defpath])
        hide = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && exec "${@:3}"'
        self.launcher = ["unshare", "--map-root-user", "--mount", "bash", "-c", hide, "-", ROOT, ENVIRONMENT.parent]

    def shell(self, commands, status=0, **variables):
        finished = subprocess.run(
            [*self.launcher, "bash", "-eo", "pipefail", "-c", commands],
            cwd=self.folder,
            env=self.variables | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.assertEqual(finished.returncode, status, f"{commands}\n{finished.stdout}")
        return finished.stdout
