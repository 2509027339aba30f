"""Generated photos, and transforms that are run both as they are and under a Translator."""

import tempfile
import unittest
from pathlib import Path

import numpy
import torch
from flowrun.transforms import Translator, open_image
from PIL import Image

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def generated_photo(width, height, seed=0):
    """With enough detail that a shift by one pixel shows."""
    coarse = numpy.random.default_rng(seed).integers(20, 236, (height // 5 + 2, width // 5 + 2, 3), dtype=numpy.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def pillows(file):
    with Image.open(file) as image:
        return image.convert("RGB")


def numbers(image):
    return image.as_subclass(torch.Tensor).numpy() if isinstance(image, torch.Tensor) else numpy.asarray(image)


def translated(transform, image, key=0):
    """The result, and the report of the outermost transform."""
    with Translator() as translator:
        translator.begin_sample(key)
        return transform(image), translator.report()[-1]


def reasons(report):
    return {step.name: step.reason for step in report.steps if step.reason}


class TransformCase(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        # At these sizes, rounding down, up and to even give different sides and offsets.
        cls.files = [cls.save(f"{w}.jpg", generated_photo(w, h, w)) for w, h in ((131, 75), (67, 101), (89, 70))]

    @classmethod
    def save(cls, name, photo, **options):
        photo.save(cls.folder / name, **{"quality": 95, **options})
        return str(cls.folder / name)

    def assert_close(self, ours, theirs, level=1.0, within=0.7):
        """`level` is the size of one level of 255 in their numbers."""
        self.assertIs(type(ours), type(theirs))
        ours, theirs = numbers(ours), numbers(theirs)
        self.assertEqual((ours.shape, ours.dtype), (theirs.shape, theirs.dtype))
        self.assertLessEqual(numpy.abs(ours.astype(float) - theirs).mean() / level, within)

    def assert_equal(self, ours, theirs):
        self.assert_close(ours, theirs, within=0)

    def assert_native(self, transform, level=1.0, within=0.7):
        """For a transform that has only one result."""
        for file in self.files:
            ours, report = translated(transform, open_image(file))
            self.assertEqual((reasons(report), report.source), ({}, "file"))
            self.assert_close(ours, transform(pillows(file)), level, within)
