"""Small graphs with `pytorch_trainer`, and their runs."""

import json
import os
import textwrap
import unittest

from safetensors.torch import load_file
from stage_cases import StageCase

slow = unittest.skipUnless(os.environ.get("FLOWRUN_LONG"), "each run imports PyTorch anew; FLOWRUN_LONG=1 runs it")

NET = """
    import torch
    from torch import nn

    class Net(nn.Sequential):
        pass

    def build(classes, norm=False, dropout=0):
        middle = [nn.BatchNorm2d(4)] * norm + [nn.ReLU(), nn.Dropout(dropout), nn.AdaptiveAvgPool2d(2), nn.Flatten()]
        return Net(nn.Conv2d(3, 4, 3, 2), *middle, nn.Linear(16, classes))
"""


class TrainerCase(StageCase):
    def model(self, methods="pass"):
        body = textwrap.indent(textwrap.dedent(methods), "    ").strip()
        (self.folder / "net.py").write_text(textwrap.dedent(NET).replace("pass", body))

    def graph(self, keys="", model="net.py:build", steps=10, batch=7, size=16, boxes=False, between=""):
        """Its 15 generated pictures end an epoch with a batch of one."""
        data = self.folder / "data"
        if not boxes and not data.exists():
            from PIL import Image

            for number in range(15):
                (data / "abc"[number % 3]).mkdir(parents=True, exist_ok=True)
                noise = Image.effect_noise((24, 24), 5 * number + 5).convert("RGB")
                picture = Image.blend(noise, Image.new("RGB", (24, 24), ("red", "green", "blue")[number % 3]), 0.5)
                picture.save(data / "abc"[number % 3] / f"{number}.png")
        reader = (
            "stage='voc_reader', root='demo:shapes', split='test'" if boxes else "stage='folder_reader', root='data'"
        )
        start = f"{{stage='decoder'}}, {{stage='resize', size={size}}}, {{stage='normalize'}}"
        trainer = f"{{stage='pytorch_trainer', name='trainer', model='{model}'{', ' * bool(keys)}{keys}}}"
        (self.folder / "g.toml").write_text(
            f"train = [{{{reader}, shuffle=true}}, {start}, {between} {{stage='batcher', size={batch}}}, {trainer},"
            " {stage='all_reduce'}, {stage='checkpointer', every='2 steps', best='last'}]\n"
            f"val = [{{{reader}}}, {start}, {{stage='batcher', size=16}}, {{stage='evaluator', every='1000 steps'}}]\n"
            f"[run]\nsteps = {steps}\ndevices = 'cpu'\nthreads = 1"
        )

    def train(self, out, *flags, status=0):
        return self.run_flowrun("g.toml", "--out", out, *flags, status=status)

    def steps(self, run):
        return [json.loads(line) for line in (self.folder / run / "metrics.jsonl").read_text().splitlines()]

    def saved(self, run, group="model"):
        return load_file(self.folder / run / "checkpoints/last" / f"{group}.safetensors")

    def assert_same_losses(self, run, other, tolerance=1e-3):
        self.assertEqual(len(self.steps(run)), 10)
        for ours, theirs in zip(self.steps(run), self.steps(other), strict=True):
            self.assertAlmostEqual(ours["loss"] / theirs["loss"], 1, delta=tolerance, msg=ours)

    def assert_same_bits(self, run, other, groups=("model", "optimizer")):
        for group in groups:
            ours, theirs = self.saved(run, group), self.saved(other, group)
            self.assertEqual(ours.keys(), theirs.keys())
            self.assertEqual([name for name in ours if not ours[name].equal(theirs[name])], [])
