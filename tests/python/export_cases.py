"""Runs that are exported to ONNX, and the program of docs/export.md that uses the result."""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnxruntime

LONG = bool(os.environ.get("FLOWRUN_LONG"))
ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("FLOWRUN_TEST_DATA", ROOT.parent / "shared" / "data"))

GUIDE = {"__name__": "deploy"}
exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL)[1], GUIDE)


def session_of(file):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(file, options)


def metadata_of(session):
    return {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}


def gaps(found, expected):
    """For each of the `expected` detections, the pixels and the score to the nearest of its class among the `found`."""
    rows = []
    for one in expected:
        pairs = [
            (np.abs(np.subtract(other["box"], one["box"])).max(), abs(other["score"] - one["score"]))
            for other in found
            if other["class"] == one["class"]
        ]
        rows.append(min(pairs, key=lambda pair: pair[0] + pair[1], default=(np.inf, np.inf)))
    return np.reshape(rows, (-1, 2))


class ExportCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def flowrun(self, *words, sets=(), status=0, **variables):
        finished = subprocess.run(
            [os.environ["FLOWRUN"], *words, *(f"--set={assignment}" for assignment in sets)],
            cwd=self.folder,
            env=os.environ | {"FLOWRUN_PYTHON": sys.executable} | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(finished.returncode, status, finished.stderr)
        return finished

    def export(self, run, *flags, sets=()):
        """The session of the export, which must have passed its check."""
        result = json.loads(self.flowrun("export", run, "--out", f"{run}.onnx", "--json", *flags, sets=sets).stdout)
        self.assertTrue(result["check"]["checked"], result["check"])
        return session_of(self.folder / f"{run}.onnx")

    def predict(self, run, files, *flags, sets=()):
        return [
            json.loads(line) for line in self.flowrun("predict", run, *files, *flags, sets=sets).stdout.splitlines()
        ]

    def assert_same_predictions(self, run, session, files, *flags, sets=()):
        """Returns the number of boxes or classes that were compared, and the largest gaps in pixels and in score."""
        all_gaps = []
        for file, line in zip(files, self.predict(run, files, "--min-score=0", *flags, sets=sets), strict=True):
            found = GUIDE["predict"](session, file)
            if "detections" in line:
                self.assertEqual(len(found), len(line["detections"]))
                self.assertEqual([it["score"] for it in found], sorted((it["score"] for it in found), reverse=True))
                all_gaps += gaps(found, line["detections"]).tolist()
            else:
                scores = {it["class"]: it["score"] for it in found}
                all_gaps += [(0, abs(scores[it["class"]] - it["score"])) for it in line["classes"]]
        pixels, score = np.max(all_gaps, axis=0)
        self.assertLessEqual(pixels, 0.5)
        self.assertLessEqual(score, 1e-3)
        return len(all_gaps), pixels, score

    def photos(self, *sizes):
        """Generated ones, smooth and without two places alike."""
        from PIL import Image

        files = []
        for number, size in enumerate(sizes):
            levels = np.random.default_rng(number).integers(0, 256, (9, 9, 3), dtype=np.uint8)
            files.append(self.folder / f"photo{number}.png")
            Image.fromarray(levels).resize(size, Image.Resampling.BICUBIC).save(files[-1])
        return files
