import json
import os
import subprocess

from copies import PYTORCH, ROOT, TOP, ShellCase, call, for_training, only_long, usual

TORCHVISION = "torchvision==0.26.0"  # the one for the PyTorch of environment-cuda.yml


class CheckGpu(ShellCase):
    def rehearse(self, flags="", python="", **variables):
        self.use(for_training() / "bin")
        self.shell(f"{python} '{for_training()}/bin/check-gpu' --cpu --out report.md {flags}", **variables)
        return (self.folder / "report.md").read_text()

    def assert_timed(self, report, contender, times):
        rows = [line.split(" | ") for line in report.splitlines() if line.startswith(f"| {contender} |")]
        self.assertEqual([float(row[1].replace(",", "")) > 0 for row in rows], [True] * times, report)

    @only_long
    def test_the_wheel_rehearses_every_part(self):
        packages = TOP / "torchvision"
        call(PYTORCH / "bin/pip", "install", "--no-deps", "--target", packages, TORCHVISION, "pillow")
        report = self.rehearse(PYTHONPATH=str(packages))
        for part in ("host", "learning", "feeding", "peers", "scaling"):
            self.assertIn(f"| {part} | passed |", report)
        # Once among all tests, and once among the sanitizer's.
        self.assertEqual(report.count("| Training.OneGpuTakesTheCpusSteps | skipped |"), 2, report)
        self.assertRegex(report, r"\| gradient \|.*\| met \|")
        for contender in ("one batch that stays on the device", "fed from the files", "flowrun"):
            self.assert_timed(report, contender, 2)
        for mode in ("eager PyTorch", "torch.compile"):
            self.assert_timed(report, f"{mode}, behind its DataLoader", 2)
        self.assert_timed(report, "2 threads", 4)
        self.assertIn("DALI is not installed", report)

    @only_long
    def test_the_peers_train_behind_dali(self):
        if not os.environ.get("FLOWRUN_TEST_DALI"):
            self.skipTest("FLOWRUN_TEST_DALI=1 runs it, and installs the environment of tools/bench")
        script = "source tools/setup.sh && environment tools/benchmarks/environment.yml"
        peers = subprocess.check_output(["bash", "-c", script], cwd=ROOT, text=True).strip()
        (self.folder / "flowrun").symlink_to(usual()[1] / "flowrun")  # the trainer finds PyTorch beside the original
        report = self.rehearse("--parts peers", python=f"{peers}/bin/python", PYTHONPATH=str(self.folder))
        for mode in ("eager PyTorch", "torch.compile"):
            self.assert_timed(report, f"{mode}, behind DALI", 2)

    def test_the_peers_compute_the_recipes(self):
        self.use()
        peers = str(ROOT / "tools/benchmarks/peers")
        self.shell(f"'{PYTORCH}/bin/python' -B '{ROOT}/tests/install/peer_steps.py'", PYTHONPATH=peers)

    def test_bench_prints_its_progress_before_its_result(self):
        self.use(usual()[0])
        printed = self.shell("flowrun bench builtin:bench_resnet224 --seconds 1 --progress --json 2>/dev/null")
        lines, _, rest = printed.partition("{\n")
        progress, result = [json.loads(line) for line in lines.splitlines()], json.loads("{" + rest)
        self.assertTrue(lines.startswith('{"samples"'))
        self.assertLessEqual(len(progress), 10 * result["seconds"])
        for key in ("samples", "seconds"):
            figures = [line[key] for line in progress]
            self.assertEqual(figures, sorted(set(figures)))
            self.assertLessEqual(figures[-1], result[key])
        self.assertGreater(progress[-1]["seconds"], result["seconds"] - 0.2)
