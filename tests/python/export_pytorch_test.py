"""The models of `pytorch_trainer` as ONNX files, and as weights for their own classes."""

import json
import runpy
import unittest

import numpy as np
import onnx
from export_cases import LONG, ExportCase
from safetensors import safe_open
from safetensors.torch import load_file

GRAPH = """
run = {{ steps = 2 }}
train = [
  {{ stage = "{reader}", root = "{root}", split = "{split}", shuffle = true }},
  {{ stage = "decoder" }},
  {{ stage = "resize", size = {size} }},
  {{ stage = "normalize" }},
  {{ stage = "batcher", size = 2 }},
  {{ stage = "pytorch_trainer", model = "{model}", weights = "", optimizer = {{ learning_rate = 1e-6 }} }},
  {{ stage = "checkpointer" }},
]
"""

NETS = """
import torch
from torch import nn


class Net(nn.Module):
    normalization = (0.5, 0.25)

    def __init__(self, classes):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.BatchNorm2d(4), nn.GELU())
        self.head = nn.Linear(64, classes)

    def forward(self, images):
        return self.head(self.body(images).flatten(1))


class Counting(Net):
    def forward(self, images):
        return self.head(self.body(images).reshape(len(images), -1))


class Untraceable(Net):
    def forward(self, images):
        return self.head(torch.column_stack(self.body(images).flatten(2).unbind(1)))


class Unwritable(Net):
    def forward(self, images):
        return super().forward(images) + torch.linalg.eigvalsh(images[:, 0]).mean(1, keepdim=True)


class Finder(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.layer = nn.Conv2d(3, 2 + classes, 8, 8)

    def forward(self, images):
        return self.layer(images).flatten(2).transpose(1, 2).sigmoid()

    def loss(self, outputs, batch):
        return outputs.mean()

    def predictions(self, outputs):
        found = []
        for rows in outputs:
            scores, labels = rows[:, 2:].max(1)
            boxes, kept = 20 * torch.cat([rows[:, :2], rows[:, :2] + 0.5], 1), scores > 0.55
            found.append({"boxes": boxes[kept], "scores": scores[kept], "labels": labels[kept]})
        return found


def retinanet(classes):
    from torchvision.models.detection import RetinaNet, anchor_utils

    backbone = nn.Conv2d(3, 8, 8, 8)
    backbone.out_channels = 8
    anchors = anchor_utils.AnchorGenerator(((16, 32),), ((1.0,),))
    model = RetinaNet(backbone, classes + 1, min_size=80, anchor_generator=anchors, score_thresh=0.02)
    for weight in model.head.parameters():
        if weight.ndim == 4:  # as they start, all scores are so close that rounding decides the suppression
            nn.init.kaiming_normal_(weight)
    return model
"""

TINY = """
import transformers as hf

BACKBONE = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1], "layer_type": "basic"}


def vit(classes):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    return hf.ViTForImageClassification(hf.ViTConfig(image_size=48, num_labels=classes, **sizes))


def detr(classes):
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    backbone = hf.ResNetConfig(out_features=["stage2"], **BACKBONE)
    config = hf.DetrConfig(backbone_config=backbone, num_queries=10, num_labels=classes, init_std=0.3, **sizes)
    return hf.DetrForObjectDetection(config)
"""


@unittest.skipUnless(LONG, "slow; set FLOWRUN_LONG=1")
class PytorchModels(ExportCase):
    def train(self, model, *sets, detects=False, size=32):
        (self.folder / "nets.py").write_text(NETS)
        (self.folder / "tiny.py").write_text(TINY)
        data = ("voc_reader", "demo:shapes", "trainval") if detects else ("folder_reader", "demo:figures", "train")
        keys = dict(zip(["reader", "root", "split"], data, strict=True))
        (self.folder / "g.toml").write_text(GRAPH.format(model=model, size=size, **keys))
        self.flowrun("g.toml", "--out", "r", sets=[f"train.pytorch_trainer.{assignment}" for assignment in sets])
        self.size = size

    def assert_exports(self, scans):
        """`scans` is whether the graph takes the samples one by one."""
        files = self.photos(*[(self.size, self.size)] * 2)
        session = self.export("r", "--check-on", files[0])
        self.assert_same_predictions("r", session, files)
        model = onnx.load(self.folder / "r.onnx")
        onnx.checker.check_model(model)
        self.assertEqual(any(node.op_type == "Scan" for node in model.graph.node), scans)
        outputs = session.run(None, {"image": np.zeros((5, 3, self.size, self.size), np.float32)})
        self.assertEqual([list(it.shape) for it in outputs], [[5, *it.shape[1:]] for it in session.get_outputs()])

    def test_a_users_classifier_and_its_weights_in_its_own_class(self):
        self.train("nets.py:Net", "ema=0.9")
        self.assert_exports(scans=False)
        self.flowrun("export", "r")
        runpy.run_path(self.folder / "nets.py")["Net"](3).load_state_dict(load_file(self.folder / "r.safetensors"))
        with safe_open(self.folder / "r.safetensors", "pt") as file:
            self.assertEqual(json.loads(file.metadata()["normalization"]), {"mean": [127.5] * 3, "std": [63.75] * 3})
        elsewhere = {"FLOWRUN_CACHE": str(self.folder / "cache")}
        self.assertIn("--trust", self.flowrun("export", "r", "--out", "m.onnx", status=2, **elsewhere).stderr)

    def test_a_model_that_counts_its_batch(self):
        self.train("nets.py:Counting")
        self.assert_exports(scans=True)

    def test_a_model_that_only_torch_export_knows(self):
        self.train("nets.py:Untraceable")
        self.assert_exports(scans=False)

    def test_a_model_that_no_exporter_knows(self):
        self.train("nets.py:Unwritable")
        refusal = self.flowrun("export", "r", "--out", "m.onnx", status=2).stderr
        self.assertRegex(refusal, "(?s)by tracing: .*eig.*FILE.safetensors")
        self.assertEqual(list(self.folder.glob("m.onnx*")), [])

    def test_a_users_detector(self):
        self.train("nets.py:Finder", detects=True)
        self.assert_exports(scans=True)

    def test_a_vit_of_timm(self):
        self.train("timm:test_vit")
        self.assert_exports(scans=False)

    def test_a_classifier_of_torchvision(self):
        self.train("torchvision:mobilenet_v3_small")
        self.assert_exports(scans=False)

    def test_a_vit_of_transformers(self):
        self.train("tiny.py:vit")
        self.assert_exports(scans=False)

    def test_detr(self):
        self.train("tiny.py:detr", detects=True)
        self.assert_exports(scans=False)

    def test_retinanet(self):
        self.train("nets.py:retinanet", detects=True, size=64)
        self.assert_exports(scans=True)

    def test_faster_rcnn(self):
        self.train(
            "torchvision:fasterrcnn_resnet50_fpn",
            "arguments.box_batch_size_per_image=8",
            "arguments.rpn_post_nms_top_n_test=30",
            detects=True,
            size=64,
        )
        self.assert_exports(scans=True)


if __name__ == "__main__":
    unittest.main()
