"""That flowrun.DataLoader yields what PyTorch's does, and that its draws are keyed."""

import collections
import copy
import inspect
import os
import random
from unittest import mock

import flowrun
import numpy as np
import torch
from dataloader_cases import Calls, DataLoaderCase, Draws, Stream, epochs, seed_all, seeded_epochs
from flowrun.dataloader import cores
from torch.utils import data

Pair = collections.namedtuple("Pair", "left right")


def of_every_kind(index):
    large = torch.arange(3 * 48 * 48.0).view(3, 48, 48) + index
    return {
        "large": large,
        "transposed": large.transpose(0, 2),
        "bfloat16": large.bfloat16(),
        "array": np.full((90, 90), index, np.int16),
        "pair": Pair(index, [index / 2, index % 2 == 0]),
        "empty": torch.zeros(0, 4),
        "mixed": large.int() if index % 2 else large,
    }


class InBulk(Draws):
    def __getitems__(self, indices):
        return [-index for index in indices]


class Batches(DataLoaderCase):
    def assert_as_pytorch(self, dataset, **arguments):
        for workers in (0, 2):
            with self.subTest(workers=workers, **arguments):
                ours = flowrun.DataLoader(dataset, num_workers=workers, **arguments)
                theirs = data.DataLoader(dataset, **arguments)
                self.assertEqual(len(ours), len(theirs))
                self.assert_equal_batches(list(ours), list(theirs))

    def test_it_takes_pytorchs_arguments_in_their_order(self):
        ours, theirs = (
            list(inspect.signature(kind.__init__).parameters) for kind in (flowrun.DataLoader, data.DataLoader)
        )
        self.assertEqual(ours, [*theirs, "device"])

    def test_every_way_of_batching_gives_pytorchs_batches(self):
        dataset = Calls(of_every_kind, 7)
        self.assert_as_pytorch(dataset, batch_size=3)
        self.assert_as_pytorch(dataset, batch_size=3, drop_last=True, sampler=[6, 1, 1, 4])
        self.assert_as_pytorch(dataset, batch_sampler=[[5], [0, 2, 3]], collate_fn=tuple)
        self.assert_as_pytorch(dataset, batch_size=None)
        self.assert_as_pytorch(data.Subset(InBulk(), [3, 5, 7]), batch_size=2)
        self.assert_as_pytorch(dataset, sampler=[])
        self.assert_as_pytorch(data.TensorDataset(torch.rand(5, 2), torch.arange(5)), batch_size=2)

    def test_a_collate_fn_keeps_its_layout_and_what_it_has_stacked_before(self):
        stacked = []

        def with_the_first(samples):
            stacked.append(data.default_collate(samples))
            return stacked[0], stacked[-1].contiguous(memory_format=torch.channels_last)

        dataset = Calls(lambda index: of_every_kind(index)["large"], 24)
        found = [
            copy.deepcopy(batch) for batch in flowrun.DataLoader(dataset, 2, num_workers=1, collate_fn=with_the_first)
        ]
        self.assert_equal_batches(found, list(data.DataLoader(dataset, 2, collate_fn=with_the_first)))

    def test_a_generator_gives_pytorchs_order(self):
        ours, theirs = (
            epochs(kind(range(20), 4, True, generator=torch.Generator().manual_seed(3), num_workers=0), 3)
            for kind in (flowrun.DataLoader, data.DataLoader)
        )
        self.assertEqual(ours, theirs)

    def test_a_stream_is_batched_as_pytorch_batches_it(self):
        for workers, drop_last in (0, False), (0, True), (3, False):
            ours, theirs = (
                [batch[:, 0].tolist() for batch in kind(Stream(13), 2, num_workers=workers, drop_last=drop_last)]
                for kind in (flowrun.DataLoader, data.DataLoader)
            )
            self.assertEqual(ours, theirs)

    def test_batches_arrive_on_the_device(self):
        loader = flowrun.DataLoader(Calls(of_every_kind), 4, num_workers=0, device="meta")
        self.assertEqual([batch["pair"].left.device.type for batch in loader], ["meta"] * 3)

    def test_a_loop_within_a_loop_disturbs_no_batch(self):
        loader = flowrun.DataLoader(range(6), 2, num_workers=1, persistent_workers=True)
        found = [(batch.tolist(), next(iter(loader)).tolist()) for batch in loader]
        self.assertEqual(found, [([0, 1], [0, 1]), ([2, 3], [0, 1]), ([4, 5], [0, 1])])
        self.assertEqual(epochs(copy.deepcopy(loader)), [[0, 1], [2, 3], [4, 5]])


class Keys(DataLoaderCase):
    def test_batches_depend_on_the_seed_and_not_on_the_workers(self):
        def noisy(samples):
            return torch.stack(samples) + torch.rand(()) + random.random()

        arguments = {"batch_size": 5, "shuffle": True, "collate_fn": noisy, "count": 2}
        expected = seeded_epochs(Draws(), num_workers=0, **arguments)
        self.assertEqual(seeded_epochs(Draws(), num_workers=1, **arguments), expected)
        self.assertEqual(seeded_epochs(Draws(), num_workers=3, persistent_workers=True, **arguments), expected)
        self.assertNotEqual(seeded_epochs(Draws(), seed=1, num_workers=0, **arguments), expected)

    def test_no_draw_repeats_over_generators_samples_epochs_and_ranks(self):
        def draws(batches):
            return [round(value, 7) for batch in batches for sample in batch for value in sample[1:]]

        for make in (
            lambda rank: {"dataset": Draws(), "sampler": data.DistributedSampler(Draws(), 2, rank)},
            lambda rank: {"dataset": Draws()},
            lambda rank: {"dataset": Stream(), "num_workers": 2, "persistent_workers": True},
        ):
            found = []
            for rank in (0, 1):
                with mock.patch.dict(os.environ, RANK=str(rank), WORLD_SIZE="2"):
                    found += draws(seeded_epochs(count=2, batch_size=3, **{"num_workers": 0, **make(rank)}))
            self.assertEqual(len(set(found)), len(found))

    def test_the_programs_generators_are_left_alone(self):
        for dataset, shuffle in (Draws(), True), (Stream(), False):
            loop = iter(flowrun.DataLoader(dataset, 4, shuffle, num_workers=0))
            seed_all(5)
            expected = Draws()[0]
            seed_all(5)
            self.assertEqual(len(list(loop)), 3)
            self.assertTrue(torch.equal(Draws()[0], expected))

    def test_ranks_whose_numpy_seeds_differ_get_different_samples_from_a_sampler_that_uses_numpy(self):
        class Choice:
            def __iter__(self):
                return iter(np.random.permutation(12).tolist())

        def order(numpy_seed):
            torch.manual_seed(0)
            np.random.seed(numpy_seed)
            return epochs(flowrun.DataLoader(range(12), 12, sampler=Choice(), num_workers=0))

        self.assertEqual(order(0), order(0))
        self.assertNotEqual(order(0), order(1))

    def test_albumentations_draws_are_keyed_unless_the_dataset_seeds_them(self):
        import albumentations

        def make(**seed):
            return albumentations.Compose(
                [albumentations.GaussNoise(p=1), albumentations.ChannelShuffle(p=0.5)], **seed
            )

        image, transform = np.full((4, 4, 3), 128, np.uint8), make()
        dataset = Calls(lambda index: transform(image=image)["image"], 6)
        expected = seeded_epochs(dataset, num_workers=0)
        self.assertEqual(seeded_epochs(dataset, num_workers=2), expected)
        self.assertEqual(len(set(map(str, expected))), 6)
        self.assertIs(transform.py_random, vars(transform)["py_random"])
        fixed = Calls(lambda index: make(seed=index)(image=image)["image"], 3)
        self.assertEqual(seeded_epochs(fixed, num_workers=0), epochs(data.DataLoader(fixed)))

    def test_albumentations_composes_with_one_seed_keep_image_and_mask_together(self):
        import albumentations

        def make():
            return albumentations.Compose([albumentations.HorizontalFlip(), albumentations.VerticalFlip()], seed=7)

        image, transforms = np.arange(12, dtype=np.uint8).reshape(2, 2, 3), (make(), make())
        dataset = Calls(lambda index: np.stack([each(image=image)["image"] for each in transforms]), 40)
        images, masks = zip(*(pair for (pair,) in seeded_epochs(dataset, num_workers=0)), strict=True)
        self.assertEqual(images, masks)
        self.assertEqual(len(set(map(str, images))), 4)


class Defaults(DataLoaderCase):
    def test_workers_are_this_ranks_share_of_the_cores(self):
        with (
            mock.patch("os.sched_getaffinity", lambda pid: range(12)),
            mock.patch.dict(os.environ, LOCAL_WORLD_SIZE="2"),
        ):
            for quota, expected in (float("inf"), 6), (4.0, 2), (0.5, 1):
                with mock.patch.object(cores, "quota", return_value=quota):
                    self.assertEqual(flowrun.DataLoader(Draws()).num_workers, expected)
            self.assertEqual(flowrun.DataLoader(Stream()).num_workers, 0)

    def test_the_quota_is_the_tightest_of_a_control_group_and_its_parents(self):
        files = {
            "two": "0::/job/step\n",
            "job/cpu.max": "250000 100000\n",
            "job/step/cpu.max": "max 100000\n",
            "one": "4:memory:/job\n3:cpu,cpuacct:/unseen\n",
            "cpu,cpuacct/cpu.cfs_quota_us": "300000\n",
            "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
        }
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self.assertEqual([cores.quota(self.folder / name, self.folder) for name in ("two", "one")], [2.5, 3])
