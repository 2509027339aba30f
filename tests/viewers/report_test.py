import json
import unittest
from pathlib import Path

from browser import Browser
from runs import FOLDER, HOSTILE, detector, flowrun


class Report(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.driver.quit)
        cls.run_folder = detector("first", "--replicas", "2")

    def text_of_sound_page(self, file):
        """At the width of a phone and of a desk."""
        for width in (360, 1400):
            self.browser.open(file, width)
            self.assertEqual(self.browser.complaints, [])
            self.assertEqual(self.browser.requests(), [])
            self.assertEqual(self.browser.evaluate("document.querySelectorAll('script, img').length"), 2)
            self.assertLessEqual(self.browser.evaluate("document.documentElement.scrollWidth"), width)
            self.assertNotRegex(
                self.browser.evaluate("document.querySelector('main').innerHTML.replace(/base64,[^\"]*/g, '')"),
                "NaN|undefined|Infinity",
            )
        return self.browser.evaluate("document.querySelector('main').textContent")

    def test_a_detectors_page_has_every_part_and_names_stay_text(self):
        text = self.text_of_sound_page(self.run_folder / "report.html")
        for part in (
            *HOSTILE,
            "replica 1",
            "Cores needed",
            "box without area",
            "update over weights",
            "val: precision and recall at step 24",
            "val: the worst samples at step 24",
        ):
            self.assertIn(part, text)
        # Which node it is depends on the machine.
        summary = json.loads((self.run_folder / "summary.json").read_text())
        self.assertIn(f"Bottleneck: {summary['bottleneck']['node']}", text)
        self.assertEqual(self.browser.evaluate("document.querySelectorAll('figure image').length"), 8 + 8 + 12)
        self.assertGreater(self.browser.evaluate("document.querySelectorAll('figure rect').length"), 16)
        self.assertGreater(self.browser.evaluate("document.querySelectorAll('.graph rect').length"), 12)
        self.assertEqual(self.browser.evaluate("document.querySelector('polyline').points.length"), 24)

    def test_the_matrix_has_the_stored_counts_under_the_classes_names(self):
        self.browser.open(self.run_folder / "report.html", 1400)
        stored = json.loads((self.run_folder / "samples.json").read_text())["analysis"]["val"]["matrices"][0]
        heading, *rows = self.browser.evaluate(
            "[...document.querySelectorAll('.matrix tr')].map(row => [...row.cells].map(cell => cell.textContent))"
        )
        self.assertCountEqual(heading[1:], [*HOSTILE, "(background)"])
        self.assertEqual([row[0] for row in rows], stored["rows"])
        self.assertEqual([[int(cell.replace(",", "") or 0) for cell in row[1:]] for row in rows], stored["counts"])
        self.assertEqual(self.browser.evaluate("document.querySelectorAll('.plot polyline').length"), 4)

    def test_a_run_of_an_earlier_release_has_a_page_without_mistakes(self):
        flowrun("report", Path(__file__).parents[1] / "compat/run-1", "--out", "earlier.html")
        text = self.text_of_sound_page(FOLDER / "earlier.html")
        self.assertIn("Learning", text)
        self.assertNotIn("Mistakes", text)

    def test_several_runs_are_compared(self):
        other = detector("second", sets=["train.flip.probability=0.25"])
        flowrun("report", self.run_folder, other, "--out", "both.html")
        text = self.text_of_sound_page(FOLDER / "both.html")
        for part in ("2 runs", "train.flip.probability", "0.25", "<script>", "second, val: confusion matrix"):
            self.assertIn(part, text)

    def test_every_task_has_its_samples_from_the_first_step_on(self):
        untrained = ["weights=", "train.trainer.freeze=[]", "size=32"]
        for graph, sets in (
            ("finetune", untrained),
            ("mat_regression", []),
            ("nmt_lstm", ["train.trainer.model.width=16"]),
        ):
            flowrun(f"builtin:{graph}", "--out", graph, sets=[*sets, "run.steps=1"])
            text = self.text_of_sound_page(FOLDER / graph / "report.html")
            self.assertIn("predicted", text)
            self.assertIn("the worst samples at step 1", text)

    def test_an_error_or_a_request_would_be_noticed(self):
        page = (self.run_folder / "report.html").read_text()
        planted = '<img src="beside.png"><script>fetch("https://far.invalid/"); missing()</script><main>'
        (FOLDER / "bad.html").write_text(page.replace("<main>", planted))
        self.browser.open(FOLDER / "bad.html", 800)
        self.assertIn("missing", " ".join(self.browser.complaints))
        self.assertEqual(self.browser.requests(), ["https://far.invalid/", "beside.png"])
