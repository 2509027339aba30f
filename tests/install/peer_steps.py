"""The benchmarks' peers and sums, against plain references. check_gpu_test.py runs it with PyTorch."""

import colorsys
import json
import sys
import unittest
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from random import Random

import device_steps
import mosaics
import policies
import small_ssd
import torch
from recipes import Photo

sys.path.append(str(Path(__file__).resolve().parents[2] / "tools/benchmarks"))

import cliffs_augmenters
import cliffs_entry_points
import residents
import turns


class DeviceSteps(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def test_colours_are_those_of_hsv(self):
        pixels = torch.randint(0, 256, (3, 1, 40, 3), dtype=torch.uint8)
        pixels[:, :, :2] = torch.tensor([[0] * 3, [90] * 3])
        colors = [(0, 1, 1, 0), (20, 1.4, 1.5, -30), (-30, 0.6, 0.5, 36)]
        expected = []
        for (brightness, contrast, saturation, turn), row in zip(colors, pixels[:, 0].tolist(), strict=True):
            for pixel in row:
                levels = (min(max((level + brightness) * contrast, 0), 255) for level in pixel)
                hue, share, value = colorsys.rgb_to_hsv(*levels)
                expected.append(colorsys.hsv_to_rgb((hue + turn / 360) % 1, min(share * saturation, 1), value))
        found = device_steps.recolor(pixels, torch.tensor(colors))
        torch.testing.assert_close(found.reshape(-1, 3), torch.tensor(expected), atol=0.01, rtol=0)

    def test_a_label_is_mixed_as_much_as_its_image(self):
        mixing = device_steps.draw_mixing(200, 32, Random(0))
        white = torch.ones(200, 32, 32, 3)
        self.assertLess(device_steps.mix(white, mixing).mean(), 0.999)
        mixing[:, :4] = 0
        white[::2] = 0
        torch.testing.assert_close(device_steps.mix(white, mixing)[::2].mean((1, 2, 3)), mixing[::2, 9])
        self.assertGreater(mixing[:, 9].max(), 0.3)

    def test_the_padded_loss_is_the_unpadded_one(self):
        priors = small_ssd.make_priors(256)
        corners = torch.rand(3, 2, 2) * 120
        boxes = torch.cat([corners, corners + 70 + torch.rand(3, 2, 2) * 60], 2)
        labels = torch.tensor([[0, 2], [1, -1], [-1, -1]])
        outputs = torch.randn(3, priors.shape[1], 8)
        real = labels >= 0
        targets = small_ssd.match(priors, torch.cat([real.nonzero()[:, :1], boxes[real]], 1), labels[real])
        expected = small_ssd.summed_loss(outputs, targets) / len(targets.images)
        found = device_steps.multibox_loss(outputs[..., :4], outputs[..., 4:], priors.T, boxes, labels)
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=0)


class FusedRecipes(unittest.TestCase):
    def test_a_mosaics_boxes_lie_where_its_tiles_put_them(self):
        sizes = [(500, 375), (333, 500), (640, 640), (900, 300)]
        photos = [Photo("", *size, [(60, 40, 260, 240)], [label]) for label, size in enumerate(sizes)]
        random, checked = Random(0), 0
        for _ in range(300):
            mosaic = mosaics.plan_mosaic(photos, 640, random)
            tiles = {tile.number: tile for tile in mosaic.tiles}
            covered = torch.zeros(640, 640)
            for _, _, place in mosaic.tiles:
                covered[place.rows, place.columns] += 1
            self.assertEqual(covered.max(), 1)
            self.assertEqual(covered.sum(), sum(tile.place.width * tile.place.height for tile in mosaic.tiles))
            for box, label in zip(mosaic.boxes, mosaic.labels, strict=True):
                _, window, place = tiles[label]
                across = [min(max((x - window.left) / window.width, 0), 1) for x in (60, 260)]
                down = [min(max((y - window.top) / window.height, 0), 1) for y in (40, 240)]
                x0, x1 = sorted(place.left + place.width * (1 - x if mosaic.mirrored else x) for x in across)
                y0, y1 = (place.top + place.height * y for y in down)
                # Windows are whole pixels of a photo, which is enlarged up to twice.
                torch.testing.assert_close(
                    torch.tensor(box).float(), torch.tensor([x0, y0, x1, y1]).float(), atol=1.5, rtol=0
                )
                checked += 1
        self.assertGreater(checked, 300)

    def test_the_policies_draw_each_operation_equally_often(self):
        random = Random(0)
        for draw, operations, each in (
            (lambda: policies.draw_rand_augment(224, random), 15, 1 / 15),
            (lambda: policies.draw_trivial_augment(random), 13, 1 / 14),
        ):
            counts = Counter(operation.name for _ in range(10_000) for operation in draw())
            self.assertEqual(len(counts), operations)
            for count in counts.values():
                self.assertAlmostEqual(count / 10_000, each, delta=0.01)

    @unittest.skipUnless(find_spec("cv2") and find_spec("timm"), "it needs the environment of tools/bench")
    def test_opencvs_operations_are_timms(self):
        import cv2
        import numpy as np
        import opencv_operations
        from PIL import Image
        from timm.data import auto_augment as timm

        coarse = np.random.default_rng(0).integers(40, 200, (12, 12, 3), np.uint8)
        pixels = cv2.resize(coarse, (96, 96), interpolation=cv2.INTER_CUBIC)
        # timm gives a shear or a shift as the map from the result to the source.
        cases = [
            ("shear_x", 0.2, timm.shear_x, 0.2),
            ("shear_y", 0.2, timm.shear_y, 0.2),
            ("translate_x", 20, timm.translate_x_abs, -20),
            ("translate_y", 20, timm.translate_y_abs, -20),
            ("rotate", 25, timm.rotate, 25),
            *((name, 1.6, getattr(timm, name), 1.6) for name in policies.ENHANCING),
            *((name, amount, getattr(timm, name), amount) for name, amount in (("posterize", 2), ("solarize", 90))),
            ("solarize_add", 77, timm.solarize_add, 77),
            ("autocontrast", 0, timm.auto_contrast),
            ("equalize", 0, timm.equalize),
            ("invert", 0, timm.invert),
        ]
        for name, amount, reference, *arguments in cases:
            with self.subTest(name):
                expected = reference(Image.fromarray(pixels), *arguments, resample=Image.BILINEAR, fillcolor=(9, 9, 9))
                found = opencv_operations.apply(policies.Operation(name, amount), pixels, cv2.INTER_LINEAR, (9, 9, 9))
                self.assertLess(np.abs(found - np.array(expected, float)).mean(), 2)


class Harness(unittest.TestCase):
    def test_a_new_augmenter_is_timed_with_its_example_at_full_size(self):
        new = {"name": "swirl", "abilities": ["transform"], "needs": ["image"], "example": "size = 8\nturns = 2"}
        stages = [{**new, "parameters": [{"name": "probability"}]}, {"name": "csv", "abilities": ["observer"]}]
        _, found = cliffs_augmenters.variants(stages)
        self.assertEqual(
            found.settings, ('train.extra={stage="swirl", after="resize", probability=1, size=300, turns = 2}',)
        )
        self.assertEqual(found.least, 0.5)

    def test_epochs_are_timed_apart(self):
        # Epochs of 1,128 samples, of which the warm-up took 128, at 1,000 and then at 2,000 a second.
        progress = [(500, 0.5), (1000, 1), (1600, 1.3), (2200, 1.6), (2400, 9)]
        lines = [json.dumps({"samples": samples, "seconds": seconds}) for samples, seconds in progress]
        rates = [report["samples_per_second"] for report in cliffs_entry_points.epoch_rates(lines, 1128, 2)]
        self.assertEqual([round(rate) for rate in rates], [1000, 2000])

    def test_a_waiting_peer_answers_past_its_prints_and_its_failure_is_told(self):
        script = "import os, sys; print('noise'); os.write(int(sys.argv[1]), input().encode() + b'\\n'); input(); 1 / 0"
        with residents.started([sys.executable, "-c", script], {}) as peer:
            self.assertEqual(peer.run("a", "b", 1, 2)["cores"], turns.available_cores()[:1])
            with self.assertRaisesRegex(turns.TurnFailed, "ZeroDivisionError"):
                peer.run("a", "b", 1, 2)


if __name__ == "__main__":
    unittest.main()
