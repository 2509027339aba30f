"""`flowrun init --model` with PyTorch's models."""

import json
import os
import unittest

import tomllib
from PIL import Image
from stage_cases import StageCase

NET = """
from torch import nn

def build(classes):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, classes))
"""


@unittest.skipUnless(os.environ.get("FLOWRUN_LONG"), "slow; set FLOWRUN_LONG=1")
class PytorchModels(StageCase):
    def setUp(self):
        super().setUp()
        os.environ["HF_HUB_OFFLINE"] = "1"
        for split, level in (("train", 250), ("val", 200)):
            for name, color in (("red", (level, 0, 0)), ("blue", (0, 0, level))):
                (self.folder / "photos" / split / name).mkdir(parents=True)
                Image.new("RGB", (32, 32), color).save(self.folder / "photos" / split / name / f"{split}.png")

    def init(self, model, *flags):
        words = ["init", "photos", "--model", model, "--out", "project/g.toml", "--threads", "1", "--json", *flags]
        return json.loads(self.run_flowrun(*words).stdout)

    def test_a_file_beside_the_graph_moves_with_it(self):
        (self.folder / "project").mkdir()
        (self.folder / "project/net.py").write_text(NET)
        self.assertGreater(self.init("project/net.py:build")["seconds"], 0)
        (self.folder / "project").rename(self.folder / "moved")
        summary = json.loads(self.run_flowrun("moved/g.toml", "--threads", "1", "--json").stdout)
        self.assertEqual(summary["status"], "done")

    def test_a_published_model_gets_its_size_and_a_faster_head(self):
        import timm

        published = self.folder / "resnet_256"
        timm.models._hub.save_for_hf(timm.create_model("test_resnet"), str(published), safe_serialization=True)
        self.init(f"timm:local-dir:{published}", "--no-timing")
        graph = tomllib.loads((self.folder / "project/g.toml").read_text())
        self.assertEqual(graph["vars"]["size"], 256)
        optimizer = graph["set"]["train"]["trainer"]["optimizer"]
        self.assertEqual((optimizer["learning_rate"], optimizer["learning_rates"]), (1e-4, {"fc": 1e-3}))

    def test_a_detector_for_classes_is_refused_with_what_fits(self):
        refused = self.run_flowrun("init", "photos", "--model", "torchvision:retinanet_resnet50_fpn", status=2)
        self.assertRegex(refused.stderr, r"(?s)not for this data's task.*--model takes: classifier, resnet18")
        self.assertFalse((self.folder / "photos.toml").exists())
