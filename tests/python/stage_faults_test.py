"""Stages in Python that fail, die or hang, and what is left of their processes."""

import os
import signal
import subprocess
import time
from pathlib import Path

import flowrun
from stage_cases import StageCase

# It tells its process and one that it has started, and then never returns.
STUCK = """
    import subprocess, time

    @flowrun.stage("mine", reads="data", serial=True)
    class Mine:
        def apply(self, sample, random):
            child = subprocess.Popen(["sleep", "1000"])
            Path(__file__).with_name("stuck").symlink_to(f"{os.getppid()} {os.getpid()} {child.pid}")
            time.sleep(1000)
"""


class Faults(StageCase):
    def failure(self, statement):
        self.stage(f"""
            @flowrun.stage("mine", reads="data")
            class Mine:
                def apply(self, sample, random):
                    if sample.read("index") == 5:
                        {statement}
        """)
        with (
            self.assertRaises(flowrun.Error) as raised,
            flowrun.Loader(self.numbers(8, 8, "{stage='mine'},")) as loader,
        ):
            list(loader)
        self.assertRegex(str(raised.exception), 'train.mine, at the sample "[^"]*5"')
        return str(raised.exception)

    def test_an_exception_shows_the_stages_own_frames(self):
        message = self.failure("1 / 0")
        self.assertRegex(message, r"ZeroDivisionError(?s:.*)mine.py., line 9, in apply\n +1 / 0")
        self.assertNotIn("worker.py", message)

    def test_what_would_be_lost_is_an_error(self):
        self.assertIn("has returned a ndarray", self.failure("return numpy.zeros(3)"))
        self.assertIn("read-only", self.failure("sample.read('index')[...] = 0"))
        self.assertIn("cannot hold float64", self.failure("sample.add('labels', 'labels', 0.5)"))
        self.assertRegex(self.failure("sample.edit('indx')"), 'no field "indx"(?s:.*)mine.py')

    def test_an_image_is_not_parted_from_its_array_or_its_boxes(self):
        for statements, words in [
            ("red = sample.edit('image')[..., 0]; sample.crop(0, 0, (8, 8)); red += 1", "call `edit` again"),
            ("sample.add('image', 'image', sample.read('image')[::2, ::2])", 'leaves "boxes" where it was'),
            ("sample.set_boxes(sample.boxes() * numpy.nan)", "not finite"),
        ]:
            self.stage(f'@flowrun.stage("mine")\nclass Mine:\n    def apply(self, sample, random): {statements}')
            self.assertIn(words, self.run_flowrun("dump", self.scenes("{stage='mine'}"), "--out", "x", status=1).stderr)

    def test_a_process_that_dies_is_named(self):
        self.assertRegex(self.failure("os.kill(os.getpid(), 9)"), r"Python process \d+ was ended by signal 9")
        self.assertRegex(self.failure("os._exit(3)"), "has exited with status 3")

    def test_a_file_that_is_no_sound_stage_is_refused(self):
        for source, words in [
            ('@flowrun.stage("mine")\nclass Mine:\n    pass', "no method that tells its kind"),
            ('@flowrun.stage("mine")\nclass Mine(', "SyntaxError"),
            ('@flowrun.stage("mine")\nclass Mine:\n    size: int = 1\n    def apply(): pass', "put @dataclass"),
            ('flowrun.Loader("g.toml")\n@flowrun.stage("mine")\nclass Mine: pass', "cannot make a loader"),
        ]:
            self.stage(source)
            self.assertIn(words, self.run_flowrun("stages", "mine", status=2).stderr)
        os.environ["FLOWRUN_PYTHON"] = "no-such-python"
        self.assertIn("set FLOWRUN_PYTHON", self.run_flowrun("stages", "mine", status=2).stderr)


class Stopping(StageCase):
    def setUp(self):
        super().setUp()
        self.stage(STUCK)

    def wait_until(self, condition):
        for _ in range(1000):
            if condition():
                return
            time.sleep(0.02)
        self.fail("it has not happened in 20 s")

    def stuck_processes(self):
        link = self.folder / "stuck"
        self.wait_until(link.is_symlink)
        numbers = os.readlink(link).split()
        link.unlink()
        return [Path("/proc", number, "cwd") for number in numbers]

    def assert_they_end(self, processes):
        self.wait_until(lambda: not any(process.exists() for process in processes))

    def test_a_signal_ends_a_command_and_its_stuck_stage(self):
        graph = self.training("{stage='mine'},")
        for command, number, status in [
            ("run", signal.SIGINT, 130),
            ("bench", signal.SIGINT, 130),
            ("run", signal.SIGKILL, -9),
        ]:
            with self.subTest(command=command, signal=number):
                process = self.start(command, graph, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
                processes = self.stuck_processes()
                process.send_signal(number)
                self.assertEqual(process.wait(20), status)
                self.assert_they_end(processes)

    def test_closing_a_loader_ends_them(self):
        with flowrun.Loader(self.numbers(8, 8, "{stage='mine'},")) as loader:
            self.assertIsNone(loader._feed.peek())
            processes = self.stuck_processes()
        self.assert_they_end(processes)
