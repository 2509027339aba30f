"""tools/bench prints its help before it sets anything up."""

import os
import re
import subprocess
import unittest
from pathlib import Path

BENCH = Path(__file__).resolve().parents[2] / "tools/bench"


def help_of(*words):
    # The set-up refuses this value, so reaching it fails at once, and installs nothing.
    variables = {**os.environ, "FLOWRUN_CUDA": "11"}
    return subprocess.run(
        [BENCH, *words, "--help"], env=variables, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


class Help(unittest.TestCase):
    def test_each_benchmark_prints_its_own(self):
        names = re.findall(r"^tools/bench ([a-z]+) ", help_of(), re.MULTILINE)
        self.assertIn("gpu", names)
        for name in names:
            with self.subTest(name=name):
                self.assertRegex(help_of(name), "^usage: " + ("check-gpu" if name == "gpu" else f"tools/bench {name}"))

    def test_a_folder_that_is_named_like_a_script_is_no_benchmark(self):
        self.assertIn("usage: tools/bench [-h]", help_of("photos"))


if __name__ == "__main__":
    unittest.main()
