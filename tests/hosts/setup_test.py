"""Which build tools/setup.sh chooses, on hosts that a mock nvidia-smi describes. It builds and installs nothing."""

import os
import subprocess
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
SETUP = HERE.parents[1] / "tools/setup.sh"


def choose(gpus, driver, wish=""):
    variables = {
        "PATH": f"{HERE / 'mock'}:{os.environ['PATH']}",
        "HOME": "/nonexistent",
        "MOCK_GPUS": gpus,
        "MOCK_DRIVER": driver,
        "FLOWRUN_CUDA": wish,
    }
    script = 'set -euo pipefail; source "$1"; printf %s "$preset"'
    return subprocess.run(["bash", "-c", script, "bash", SETUP], env=variables, capture_output=True, text=True)


class Setup(unittest.TestCase):
    def expect(self, preset, gpus, driver, wish="", saying=None):
        with self.subTest(gpus=gpus, driver=driver, wish=wish):
            outcome = choose(gpus, driver, wish)
            self.assertEqual((outcome.returncode, outcome.stdout), (0, preset), outcome.stderr)
            if saying:
                self.assertIn(saying, outcome.stderr)
            else:
                self.assertEqual(outcome.stderr, "")

    def test_pascal_and_volta_take_cuda_12_on_any_driver(self):
        for gpus in ["P100", "1080Ti", "V100 V100 V100 V100"]:
            for driver in ["525.60.13", "580.95.05"]:
                self.expect("cuda12", gpus, driver)

    def test_later_gpus_go_by_the_driver(self):
        for gpus in ["T4", "A100", "H100", "B200"]:
            self.expect("cuda", gpus, "580.65.06")
        self.expect("cuda12", "A100", "535.104.05")
        self.expect("cuda12", "T4", "550.54.15")
        self.expect("cuda12", "H100", "575.57.08")

    def test_a_mixed_host_takes_the_build_that_serves_the_most(self):
        self.expect("cuda12", "H100 H100 V100", "580.95.05")
        self.expect("cuda12", "1080Ti T4", "580.95.05")
        self.expect("cuda12", "M40 V100", "580.95.05")
        self.expect("cuda", "M40 A100", "580.95.05")

    def test_a_card_that_does_not_answer_leaves_the_others(self):
        self.expect("cuda", "lost H100", "580.95.05")

    def test_hosts_that_no_build_serves_take_the_cpu_and_say_why(self):
        self.expect("default", "K80 K80", "470.256.02", saying="driver is 470")
        self.expect("default", "V100", "515.105.01", saying="525 or later")
        self.expect("default", "M40", "535.104.05", saying="compute capability 6.0")

    def test_hosts_without_gpus_take_the_cpu_silently(self):
        self.expect("default", "", "580.95.05")
        self.expect("default", "", "")

    def test_the_variable_overrides_the_host(self):
        self.expect("default", "H100", "580.95.05", wish="0")
        self.expect("cuda12", "H100", "580.95.05", wish="12")
        self.expect("cuda", "V100", "535.104.05", wish="13")
        self.expect("cuda12", "V100", "535.104.05", wish="1")
        self.expect("cuda", "H100", "580.95.05", wish="1")
        self.expect("cuda", "", "", wish="1")

    def test_any_other_value_is_refused(self):
        outcome = choose("H100", "580.95.05", wish="11")
        self.assertEqual(outcome.returncode, 2)
        self.assertIn("12 or 13", outcome.stderr)


if __name__ == "__main__":
    unittest.main()
