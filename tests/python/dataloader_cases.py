"""Datasets for the tests of flowrun.DataLoader."""

import random
import tempfile
import unittest
import warnings
from pathlib import Path

import flowrun
import numpy as np
import torch
from PIL import Image


class Draws(torch.utils.data.Dataset):
    """A sample is its index, and a draw from each global generator."""

    def __init__(self, count=12):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return torch.tensor([index, torch.rand(()), np.random.rand(), random.random()], dtype=torch.float64)


class Calls(torch.utils.data.Dataset):
    def __init__(self, function, count=12):
        self.function, self.count = function, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.function(index)


class Stream(torch.utils.data.IterableDataset):
    """Like Draws, split among the workers."""

    def __init__(self, count=11):
        self.count = count

    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        indices = range(worker.id, self.count, worker.num_workers) if worker else range(self.count)
        return map(Draws().__getitem__, indices)


def seed_all(seed):
    torch.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


def epochs(loader, count=1):
    return [batch.tolist() for _ in range(count) for batch in loader]


def seeded_epochs(dataset, seed=0, count=1, **arguments):
    seed_all(seed)
    return epochs(flowrun.DataLoader(dataset, **arguments), count)


def write_photos(root, count=10):
    """Generated ones, smooth and of different sizes, in two classes."""
    for number in range(count):
        (root / f"class{number % 2}").mkdir(exist_ok=True, parents=True)
        coarse = np.random.default_rng(number).integers(0, 256, (3, 4, 3), np.uint8)
        photo = Image.fromarray(coarse).resize((96 + 8 * number, 80), Image.Resampling.BICUBIC)
        photo.save(root / f"class{number % 2}" / f"{number}.jpg", quality=95)


class DataLoaderCase(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        warnings.filterwarnings("ignore", "This DataLoader will create|.*use of fork")

    def assert_equal_batches(self, found, expected):
        def types(value):
            inner = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
            return type(value), *map(types, inner)

        self.assertEqual(types(found), types(expected))
        torch.testing.assert_close(found, expected, rtol=0, atol=0, check_stride=True)
