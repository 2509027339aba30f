"""A CUDA build trains on the CPU when it sees no GPU, with the LibTorch and the NCCL that it was configured for.

Usage: libraries_test.py PROGRAM TORCH_PACKAGE NCCL_LIBRARY
"""

import json
import math
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM, TORCH, NCCL = map(Path, sys.argv[1:4])


def run(arguments, folder):
    """Its standard output, and the libraries that the loader has started."""
    variables = {
        **os.environ,
        "CUDA_VISIBLE_DEVICES": "none",
        "FLOWRUN_CACHE": str(PROGRAM.parents[1] / "tests/cache"),
        "LD_DEBUG": "libs",
        "LD_DEBUG_OUTPUT": "loader",
    }
    output = subprocess.check_output([PROGRAM, *arguments], cwd=folder, env=variables, text=True)
    log = "".join(file.read_text() for file in Path(folder).glob("loader.*"))
    return output, {Path(path).resolve() for path in re.findall(r"calling init: (/.*)", log)}


class Libraries(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def expect_only(self, loaded, library):
        stem = library.name.partition(".")[0]
        self.assertEqual({path for path in loaded if path.name.startswith(stem + ".")}, {library.resolve()})

    def test_it_trains_with_the_libtorch_that_has_cuda(self):
        flags = ["--json", "--out", "run", "--replicas", "2", "--set", "size=32", "--set", "run.steps=2"]
        output, loaded = run(["builtin:ssd_voc", *flags], self.folder)
        summary = json.loads(output)
        self.assertEqual((summary["status"], summary["step"], summary["devices"]), ("done", 2, []))
        first_step = json.loads((self.folder / "run/metrics.jsonl").read_text().splitlines()[0])
        self.assertTrue(math.isfinite(first_step["loss"]))
        for name in ["libc10.so", "libtorch_cpu.so", "libtorch_cuda.so"]:
            self.expect_only(loaded, TORCH / "lib" / name)
        self.expect_only(loaded, NCCL)

    def test_a_model_that_is_loaded_first_brings_the_same_libtorch(self):
        self.expect_only(run(["stages", "ssd"], self.folder)[1], TORCH / "lib/libtorch_cpu.so")

    def test_the_collective_brings_libtorchs_nccl(self):
        self.expect_only(run(["stages", "nccl"], self.folder)[1], NCCL)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
