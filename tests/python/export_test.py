"""The built-in models as ONNX files, under ONNX Runtime and without flowrun."""

import shutil
import sys
import unittest

import numpy as np
import onnx
from export_cases import DATA, LONG, ROOT, ExportCase, metadata_of
from PIL import Image

NO_VALIDATION = "val.voc_reader.enabled=false"
SMALL_SSD = ["size=64", "run.steps=3", "train.batcher.size=4", "train.trainer.schedule.warmup=1 step"]

# Stands in for the package, and spoils what the real one gives.
SPOILED_RUNTIME = """
import importlib, os, sys
sys.path.remove(os.path.dirname(__file__))
del sys.modules["onnxruntime"]
real = importlib.import_module("onnxruntime")
run = real.InferenceSession.run
def spoiled(self, *arguments):
    outputs = run(self, *arguments)
    {}
    return outputs
real.InferenceSession.run = spoiled
"""


class BuiltInModels(ExportCase):
    def train_detector(self, *sets):
        self.flowrun("builtin:ssd_voc", "--out", "r", sets=[*SMALL_SSD, *sets])

    def assert_fails_when_spoiled(self, statement, message):
        (self.folder / "spoiled").mkdir(exist_ok=True)
        (self.folder / "spoiled/onnxruntime.py").write_text(SPOILED_RUNTIME.format(statement))
        finished = self.flowrun("export", "r", "--out", "out/m.onnx", status=1, PYTHONPATH=str(self.folder / "spoiled"))
        self.assertIn(message, finished.stderr)
        self.assertEqual(list((self.folder / "out").iterdir()), [])

    def test_a_detector_gives_the_boxes_of_predict_in_batches_of_any_size(self):
        self.train_detector("val.resize={stage='letterbox', width=96, height=64}")
        files = self.photos((96, 64), (200, 75), (41, 50))
        session = self.export("r", "--check-on", files[1])
        onnx.checker.check_model(self.folder / "r.onnx", full_check=True)
        self.assertGreater(self.assert_same_predictions("r", session, files)[0], 100)
        about = metadata_of(session)
        self.assertEqual(about["classes"], ["circle", "square", "triangle"])
        self.assertEqual([step["stage"] for step in about["preprocessing"]], ["decoder", "letterbox"])
        self.assertEqual(about["input"]["shape"], ["batch", 3, 64, 96])
        outputs = session.run(None, {"image": np.zeros((7, 3, 64, 96), np.float32)})
        self.assertEqual([output.shape for output in outputs], [(7, 200, 4), (7, 200), (7, 200)])
        self.assertIn("is there already", self.flowrun("export", "r", "--out", "r.onnx", status=2).stderr)

        self.assert_fails_when_spoiled("outputs[0] += 0.6", "have no counterpart")

    def test_a_regressor_gives_the_values_of_predict(self):
        self.flowrun("builtin:mat_regression", "--out", "r", "--stop-after", "2", sets=["train.trainer.model.width=4"])
        session = self.export("r")
        about = metadata_of(session)
        arrays = np.random.default_rng(1).random((4, *about["input"]["shape"][1:]), np.float32)
        self.assertEqual(about["preprocessing"][0]["parameters"]["axes"], "hwc")
        for number, array in enumerate(arrays):
            np.save(self.folder / f"{number}.npy", array.transpose(1, 2, 0))
        lines = self.predict("r", [f"{number}.npy" for number in range(4)])
        expected = [[line["values"][name] for name in about["targets"]] for line in lines]
        (values,) = session.run(["values"], {"input": arrays})
        np.testing.assert_allclose(values, expected, rtol=0, atol=1e-3)

    @unittest.skipUnless(LONG, "slow; set FLOWRUN_LONG=1")
    def test_a_segmenter_gives_the_logits_of_predict_at_odd_sizes(self):
        sets = ["size=32", "weights=", "train.trainer.freeze=[]", "val.resize={stage='resize', width=50, height=37}"]
        self.flowrun("builtin:segment", "--out", "r", "--stop-after", "2", sets=sets)
        session = self.export("r")
        onnx.checker.check_model(self.folder / "r.onnx", full_check=True)
        files = self.photos((50, 37), (50, 37))
        levels = np.stack([np.asarray(Image.open(file), np.float32).transpose(2, 0, 1) for file in files])
        expected = np.array([line["outputs"]["logits"] for line in self.predict("r", files, "--raw")])
        scores, logits = session.run(["scores", "logits"], {"image": levels})
        self.assertEqual(logits.shape, (2, len(metadata_of(session)["classes"]), 37, 50))
        np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-3 * expected.std())
        np.testing.assert_allclose(scores.sum(axis=1), 1, atol=1e-5)

    @unittest.skipUnless(LONG, "slow; set FLOWRUN_LONG=1")
    def test_a_segmenter_of_crops_without_validation_takes_one_crop_at_its_scale(self):
        sets = ["weights=", "train.trainer.freeze=[]", "val.evaluator.enabled=false"]
        sets += ["train.resize={stage='random_crop', width=40, height=32}"]
        self.flowrun("builtin:segment", "--out", "r", "--stop-after", "2", sets=sets)
        session = self.export("r")
        self.assertEqual(session.get_inputs()[0].shape[1:], [3, 32, 40])
        steps = [step["stage"] for step in metadata_of(session)["preprocessing"]]
        self.assertIn("center_crop", steps)
        self.assertNotIn("resize", steps)

    @unittest.skipUnless(LONG, "slow; set FLOWRUN_LONG=1")
    def test_the_scores_of_several_labels_are_sigmoids(self):
        reader = "{stage='csv_reader', root='demo:table', label_columns='labels', shuffle=true, split='train'}"
        sets = ["size=32", "weights=", "val.folder_reader.enabled=false", f"train.folder_reader={reader}"]
        self.flowrun("builtin:finetune", "--out", "r", "--stop-after", "2", sets=sets)
        levels = np.random.default_rng(1).uniform(0, 255, (2, 3, 32, 32)).astype(np.float32)
        scores, logits = self.export("r").run(["scores", "logits"], {"image": levels})
        np.testing.assert_allclose(scores, 1 / (1 + np.exp(-logits)), atol=1e-5)

    @unittest.skipUnless(LONG, "slow; set FLOWRUN_LONG=1")
    def test_the_check_fails_or_says_that_it_was_not_made(self):
        self.train_detector(NO_VALIDATION)
        self.assert_fails_when_spoiled("outputs[1] += 0.002", "have no counterpart")
        self.assert_fails_when_spoiled("outputs[2][:] = -1", "have no counterpart")
        self.assert_fails_when_spoiled("assert len(outputs[0]) > 1, 'a fixed batch'", "a fixed batch")
        self.assert_fails_when_spoiled("os._exit(0)", "has exited")
        (self.folder / "spoiled/onnxruntime.py").write_text("raise ImportError")
        for name, sets, variables, reason in [
            ("a.onnx", [], {"FLOWRUN_PYTHON": "no-such-python"}, "cannot start no-such-python"),
            ("b.onnx", [], {"PYTHONPATH": str(self.folder / "spoiled")}, "no Python with ONNX Runtime"),
            ("c.onnx", ["train.trainer.model.min_score=1"], {}, "detects nothing"),
        ]:
            finished = self.flowrun("export", "r", "--out", name, sets=sets, **variables)
            self.assertRegex(finished.stderr, f"unchecked, since .*{reason}")
            self.assertTrue((self.folder / name).exists())

    @unittest.skipUnless(LONG, "slow; set FLOWRUN_LONG=1")
    def test_settings_reach_the_graph(self):
        self.train_detector("train.trainer.precision=bf16", "val.resize={stage='letterbox', sizes=[64]}")
        refusal = self.flowrun("export", "r", "--out", "r.onnx", status=2).stderr
        sets = [refusal.split("--set '")[1].split("'")[0].replace("512", "64")]
        sets += ["train.trainer.model={max_candidates=9, max_detections=40, nms_iou=0.2}"]
        boxes, scores, labels = self.export("r", sets=sets).run(None, {"image": np.ones((2, 3, 64, 64), np.float32)})
        self.assertEqual(labels.shape, (2, 40))
        self.assertTrue((labels[:, 0] >= 0).all() and (labels[:, 27:] == -1).all())
        self.assertFalse(boxes[labels < 0].any() or scores[labels < 0].any())

    @unittest.skipUnless(LONG, "slow; set FLOWRUN_LONG=1")
    def test_a_script_exports_if_the_user_names_it_and_its_operations_are_known(self):
        for name in ["wrapper", "classifier"]:
            file = ROOT / f"tests/fixtures/pytorch/{name}.pt"
            model = f"train.trainer.model={{type='torchscript', file='{file}', task='classification'}}"
            sets = ["size=32", "weights=", "train.trainer.freeze=[]", "train.trainer.optimizer.type=sgd", model]
            self.flowrun("builtin:finetune", "--out", name, "--stop-after", "2", sets=sets)
            self.assertIn("is a program", self.flowrun("export", name, "--out", "m.onnx", status=2).stderr)
            sets = [f"train.trainer.model.file={file}"]
            if name == "wrapper":
                self.assert_same_predictions(name, self.export(name, sets=sets), self.photos((32, 45)), sets=sets)
            else:
                refusal = self.flowrun("export", name, "--out", "m.onnx", sets=sets, status=2).stderr
                self.assertRegex(refusal, "aten::adaptive_avg_pool2d.*\n.*safetensors")
        self.assertEqual(list(self.folder.glob("m.onnx*")), [])


@unittest.skipUnless(LONG, "slow; set FLOWRUN_LONG=1")
class RealPhotos(ExportCase):
    """The guide's program against `predict`, on PNGs, which are never decoded at a reduced scale."""

    def setUp(self):
        super().setUp()
        if not DATA.is_dir():
            self.skipTest("FLOWRUN_TEST_DATA")

    def compare(self, name, originals):
        session = self.export(name, "--check-on", *originals)
        files = [self.folder / f"{file.stem}.png" for file in originals]
        for original, file in zip(originals, files, strict=True):
            Image.open(original).save(file)
        count, pixels, score = self.assert_same_predictions(name, session, files)
        print(f"\n{name}: {count} compared, within {pixels:.1g} pixels and a score of {score:.1g}", file=sys.stderr)
        shutil.rmtree(self.folder / name)

    def test_ssd_on_each_backbone(self):
        originals = sorted((DATA / "voc100/JPEGImages").iterdir())[:3]
        for backbone in ["small", "squeezenet", "resnet18", "resnet50", "vgg16"]:
            size = 300 if backbone == "vgg16" else 150
            with self.subTest(backbone):
                sets = [f"size={size}", f"train.trainer.model.backbone={backbone}", NO_VALIDATION]
                sets += ["train.batcher.size=2", "train.trainer.optimizer.learning_rate=1e-4"]
                steps = "1" if backbone == "vgg16" else "12"
                self.flowrun("builtin:ssd_voc", "--out", backbone, "--stop-after", steps, sets=sets)
                self.compare(backbone, originals)

    def test_each_classifier(self):
        originals = sorted((DATA / "flowers/val").glob("*/*.jpg"))[::50]
        for backbone in ["resnet18", "resnet50"]:
            with self.subTest(backbone):
                sets = [
                    "size=64",
                    f"backbone={backbone}",
                    "weights=",
                    "train.trainer.freeze=[]",
                    "train.batcher.size=4",
                ]
                self.flowrun("builtin:finetune", "--out", backbone, "--stop-after", "12", sets=sets)
                self.compare(backbone, originals)


if __name__ == "__main__":
    unittest.main()
