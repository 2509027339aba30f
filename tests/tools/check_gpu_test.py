"""check-gpu with stand-ins for all that it starts, so it needs no build. tests/install runs it with the real ones."""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECK = HERE.parents[1] / "tools/benchmarks/gpu.py"
THREADS = min(2, len(os.sched_getaffinity(0)))


class CheckGpu(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.out = self.folder / "report.md"
        for name in ("flowrun", "gpu_tests", "nvidia-smi"):
            command = shlex.join([sys.executable, "-BS", str(HERE / "stand_in.py"), name])
            (self.folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (self.folder / name).chmod(0o755)

    def start(self, *flags, faults=""):
        # With -S, the check finds no package but those in our folder.
        command = [sys.executable, "-BS", CHECK, "--programs", self.folder, "--out", self.out, f"--threads={THREADS}"]
        variables = dict.fromkeys(("FOLDER", "PATH", "CUDA_HOME", "TMPDIR"), str(self.folder))
        variables |= {"FAULTS": faults, "PYTHONPATH": f"{self.folder}:{HERE}"}
        process = subprocess.Popen(
            [*command, *flags], env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        self.addCleanup(process.terminate)
        return process

    def finish(self, process, status):
        self.printed = process.communicate(timeout=100)[0]
        self.assertEqual(process.returncode, status, self.printed)
        return self.out.read_text() if self.out.exists() else ""

    def check(self, *flags, faults="", status=0):
        return self.finish(self.start(*flags, faults=faults), status)

    def hung_processes(self):
        file = self.folder / "pids"
        return file.read_text().split() if file.exists() else []

    def assert_all_gone(self, count):
        self.assertEqual(len(self.hung_processes()), count)
        self.assertEqual([process for process in self.hung_processes() if Path("/proc", process).exists()], [])

    def starts_with(self, word):
        starts = map(json.loads, (self.folder / "starts.jsonl").read_text().splitlines())
        return [words for words in starts if word in words]

    def test_a_hung_part_is_killed_with_its_children_and_the_later_ones_run(self):
        report = self.check("--cpu", "--part-minutes=0.1", faults="learning_hangs", status=1)
        self.assert_all_gone(6)
        self.assertIn("Training: hung, and was killed after 3 s without output", report)
        self.assertRegex(report, r"(?s)\| learning \| FAILED; TIMED OUT \|.*at the time limit.*flowrun parity")
        for part in ("tests", "sanitizer", "feeding", *["scaling"] * (THREADS > 1)):
            self.assertIn(f"| {part} | passed |", report)
        self.assertIn("| peers | skipped |", report)
        self.assertIn("the peers need torch and torchvision", report)
        self.assertIn("`--parts learning` runs what is incomplete", report)
        self.assertIn("Its figures mean nothing", report)
        self.assertNotIn("MISSED", report)

    def test_tests_go_on_after_one_crashes_or_hangs(self):
        faults = "Nccl.Crashes Nccl.Hangs Training.Fails"
        report = self.check("--parts=tests", "--part-minutes=0.1", faults=faults, status=1)
        self.assert_all_gone(3)
        self.assertIn("2 passed, 3 failed, 0 skipped", report)
        for text in ("Nccl.Crashes: ended by a signal", "Nccl.Hangs: hung", "1 is not 2", "| Training.Last | passed"):
            self.assertIn(text, report)

    def test_a_signal_ends_all_and_leaves_the_report(self):
        for count, number in enumerate((signal.SIGINT, signal.SIGTERM), 1):
            process = self.start("--parts", "tests", "learning", "scaling", faults="Nccl.Hangs")
            while len(self.hung_processes()) < 3 * count and process.poll() is None:
                time.sleep(0.02)
            self.assertRegex(self.out.read_text(), r"\| learning \| passed \|.*\n\| tests \| unfinished \|")
            process.send_signal(number)
            report = self.finish(process, 128 + number)
            self.assert_all_gone(3 * count)
            self.assertRegex(report, r"\| tests \| interrupted \|.*\n\| scaling \| not run \|")
            self.assertIn("| Kernel.First | passed |", report)
            self.out.unlink()

    def test_minutes_limit_all_parts_together(self):
        report = self.check("--minutes=0.05", faults="learning_hangs", status=1)
        self.assert_all_gone(3)
        self.assertRegex(report, r"\| learning \| cut short by --minutes \|.*\n\| tests \| not run \|")

    def test_figures_stand_beside_their_targets(self):
        (self.folder / "torch.py").write_text("import stand_in, sys\nstand_in.main('peer', sys.argv[1:])\n")
        (self.folder / "torchvision.py").touch()
        report = self.check(faults="learns_little", status=1)
        expected = [
            "| GPU | cuda:1, Mock V100, compute capability 7.0, 32 GiB |\n| driver | 535.1 |",
            "| 0.500 | at least 0.95 | MISSED |",
            "| sanitizer | skipped |",
            "### ResNet-50, batches of 128, fp16",
            "| fed from the files | 960 | 0% | 96.0% | at least 95% | met |",
            "| fed from the files | 900 | 0% | 90.0% | at least 95% | MISSED |",
            "| fed from the files, through nvJPEG | FAILED |",
            "nvJPEG has given up",
            "| eager PyTorch, behind its DataLoader | 600 | 0% | 160.0% | at least 100% | met |",
            "| torch.compile, behind its DataLoader | 1,200 | 0% | 80.0% | at least 100% | MISSED |",
            "| peers | 2 targets MISSED |",
            "DALI is not installed",
            "Medians of 5 rounds",
            "The data is generated",
            *["| 2 threads | 1,800 | 0% | 90.0% | at least 85% | met |"] * (THREADS > 1),
        ]
        for text in expected:
            self.assertIn(text, report)
        # Each contender starts once for each of the two models.
        self.assertEqual([len(self.starts_with(word)) for word in ("--same-batch", "--backend=inductor")], [2, 2])
        for words in self.starts_with("--trainer"):
            self.assertLessEqual({"--devices=cuda:1", "--set=train.trainer.precision=fp16"}, set(words))

    def test_a_sanitizer_that_is_asked_for_must_be_there(self):
        report = self.check("--sanitizer", status=1)
        self.assertIn("compute-sanitizer is neither on the PATH nor in", report)
        self.assertNotIn("| tests |", report)

    def test_without_a_gpu_it_gives_the_reason_and_no_report(self):
        self.check(faults="no_gpu", status=2)
        self.assertIn("there is no NVIDIA driver", self.printed)
        self.assertFalse(self.out.exists())

    def test_an_earlier_report_is_kept(self):
        self.out.write_text("earlier")
        self.assertEqual(self.check(status=2), "earlier")


if __name__ == "__main__":
    unittest.main()
