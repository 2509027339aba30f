"""That a flowrun.DataLoader goes on from a state with the batches that it would have given."""

import io
import itertools
import json
import os
import random
import warnings
from unittest import mock

import flowrun
import numpy as np
import torch
from dataloader_cases import DataLoaderCase, Draws, Stream, epochs, seed_all
from torch.utils import data


class Lazy(data.Sampler):
    """Batches of varying size, drawn as they are asked for."""

    def __iter__(self):
        for _ in range(3):
            yield np.random.choice(12, random.randint(1, 4))


class Remembering(data.Sampler):
    def __init__(self):
        self.indices, self.calls = list(range(12)), 0
        self.python, self.numpy = random.Random(), np.random.default_rng()

    def __iter__(self):
        self.calls += 1
        self.python.shuffle(self.indices)
        return iter(np.roll(self.indices, self.calls + self.numpy.integers(12)))


class Grouping(data.Sampler):
    """Shuffles its groups in place, as samplers by class and by length do."""

    def __init__(self):
        self.by_class = {label: np.arange(label, 6, 2) for label in np.arange(2)}
        self.buckets, self.rest = [[6], [7, 8]], list(np.arange(9, 12))

    def __iter__(self):
        for group in (self.by_class[0], self.by_class[1], self.buckets, self.rest):
            np.random.shuffle(group)
        return itertools.chain(self.by_class[0].tolist(), self.by_class[1].tolist(), *self.buckets, self.rest)


def loader_of(**arguments):
    return flowrun.DataLoader(**{"dataset": Draws(), "batch_size": 4, "num_workers": 0, **arguments})


def run(loader, last_epoch=3):
    """Each batch, and the state after it."""
    for epoch in range(loader.epoch, last_epoch):
        if hasattr(loader.sampler, "set_epoch"):
            loader.sampler.set_epoch(epoch)
        for batch in loader:
            yield batch.tolist(), json.loads(json.dumps(loader.state_dict()))


def on_rank(rank, ranks, **arguments):
    seed_all(100 * ranks + rank)
    return loader_of(dataset=Draws(24), sampler=data.DistributedSampler(Draws(24), ranks, rank, seed=7), **arguments)


def state_after(loader, batches):
    return list(itertools.islice(run(loader), batches))[-1][1]


class Resume(DataLoaderCase):
    def assert_resumes_anywhere(self, make, stops=None):
        seed_all(0)
        batches, states = zip(*run(make()), strict=True)
        self.assertEqual(len(set(map(str, batches))), len(batches))
        for stop in stops or range(len(states)):
            seed_all(1)
            resumed = make()
            resumed.load_state_dict(states[stop])
            self.assertEqual([batch for batch, _ in run(resumed)], list(batches[stop + 1 :]), stop)

    def test_after_any_batch_with_any_sampler(self):
        def own_generator():
            return torch.Generator().manual_seed(random.getrandbits(32))

        for name, arguments in {
            "shuffle": lambda: {"shuffle": True},
            "generator": lambda: {"shuffle": True, "generator": own_generator()},
            "weighted": lambda: {"sampler": data.WeightedRandomSampler([1] * 12, 9, generator=own_generator())},
            "distributed": lambda: {"sampler": data.DistributedSampler(Draws(), 1, 0)},
            "lazy": lambda: {"batch_sampler": Lazy(), "batch_size": 1},
            "remembering": lambda: {"sampler": Remembering()},
            "grouping": lambda: {"sampler": Grouping()},
            "unbatched": lambda: {"dataset": Draws(3), "batch_size": None, "shuffle": True},
        }.items():
            with self.subTest(name):
                self.assert_resumes_anywhere(lambda arguments=arguments: loader_of(**arguments()))

    def test_workers_that_are_ahead_do_not_count(self):
        self.assert_resumes_anywhere(lambda: loader_of(shuffle=True, num_workers=2, persistent_workers=True), [0, 2])

    def test_a_stream_is_read_again_up_to_its_place(self):
        with self.assertWarnsRegex(UserWarning, "reads its first 2 batches again"):
            self.assert_resumes_anywhere(lambda: loader_of(dataset=Stream()), [1])
        warnings.filterwarnings("ignore", "resuming an IterableDataset")
        self.assert_resumes_anywhere(lambda: loader_of(dataset=Stream(), num_workers=2, persistent_workers=True), [4])
        with self.assertRaisesRegex(flowrun.Refusal, "with num_workers 1, and now that is 2"):
            loader_of(dataset=Stream(), num_workers=2).load_state_dict(state_after(loader_of(dataset=Stream()), 1))

    def test_a_state_passes_through_torch_load(self):
        loader, file = loader_of(sampler=Remembering()), io.BytesIO()
        next(iter(loader))
        torch.save(loader.state_dict(), file)
        self.assertEqual(torch.load(io.BytesIO(file.getvalue()), weights_only=True), loader.state_dict())

    def test_a_loop_that_was_left_early_is_followed_by_a_new_epoch(self):
        seed_all(0)
        expected = epochs(loader_of(shuffle=True), 2)[3:]
        seed_all(0)
        loader = loader_of(shuffle=True)
        list(itertools.islice(loader, 2))
        self.assertEqual((loader.epoch, epochs(loader), loader.epoch), (0, expected, 2))

    def test_a_look_at_the_first_batch_is_no_epoch(self):
        loader, resumed = loader_of(shuffle=True), loader_of(shuffle=True)
        self.assertNotEqual(next(iter(loader)).tolist(), next(iter(loader)).tolist())
        epochs(loader)
        resumed.load_state_dict(loader.state_dict())
        self.assertEqual((resumed.epoch, epochs(resumed), resumed.epoch), (1, epochs(loader), 2))

    def test_another_set_epoch_gives_up_the_restored_place(self):
        loader = on_rank(0, 2)
        loader.load_state_dict(state_after(on_rank(0, 2), 1))
        loader.sampler.set_epoch(1)
        self.assertEqual(epochs(loader), [batch for batch, _ in run(on_rank(0, 2))][3:6])

    def test_a_sampler_that_cannot_be_repeated_is_refused(self):
        class Entropy:
            def __iter__(self):
                return iter(np.random.default_rng().permutation(1000))

        state, loader = state_after(loader_of(sampler=Entropy()), 2), loader_of(sampler=Entropy())
        loader.load_state_dict(state)
        with self.assertRaisesRegex(flowrun.Refusal, "does not give the first 8 indices of epoch 0 again"):
            next(iter(loader))
        loader.load_state_dict(state, strict=False)
        self.assertEqual(len(list(loader)), 248)

    def test_other_data_and_other_dicts_are_refused(self):
        with self.assertRaisesRegex(flowrun.Refusal, r"len\(dataset\) 12, and now that is 13"):
            loader_of(dataset=Draws(13)).load_state_dict(state_after(loader_of(), 1))
        with self.assertRaisesRegex(flowrun.Refusal, "no state of a flowrun.DataLoader"):
            loader_of().load_state_dict({"model": 1})


class Ranks(DataLoaderCase):
    def test_a_rank_resumes_from_the_state_of_one_that_seeds_differently(self):
        loader = on_rank(1, 2, generator=torch.Generator().manual_seed(1))
        loader.load_state_dict(state_after(on_rank(0, 2, generator=torch.Generator().manual_seed(0)), 4))
        self.assertEqual([batch for batch, _ in run(loader)], [batch for batch, _ in run(on_rank(1, 2))][4:])

    def test_another_number_of_ranks_gets_the_same_samples_and_draws(self):
        def steps(loaders):
            ranks = [[batch for batch, _ in run(loader)] for loader in loaders]
            return [sorted(itertools.chain(*step)) for step in zip(*ranks, strict=True)]

        expected, state = steps([on_rank(rank, 2) for rank in range(2)])[4:], state_after(on_rank(1, 2), 4)
        for ranks in (1, 4):
            loaders = [on_rank(rank, ranks, batch_size=8 // ranks) for rank in range(ranks)]
            for loader in loaders:
                loader.load_state_dict(state)
            self.assertEqual(steps(loaders), expected)
        with self.assertRaisesRegex(flowrun.Refusal, "now there are 3, and its 8 samples so far cannot be divided"):
            on_rank(0, 3).load_state_dict(state)

    def test_without_a_distributed_sampler_a_state_serves_only_ranks_that_seed_alike(self):
        def start(rank, seed):
            os.environ.update(RANK=str(rank), WORLD_SIZE="2")
            seed_all(seed)
            return loader_of(shuffle=True)

        with mock.patch.dict(os.environ):
            within, between = state_after(start(0, 0), 1), state_after(start(0, 0), 3)
            expected, alike = epochs(start(1, 0))[1:], start(1, 0)
            alike.load_state_dict(within)
            self.assertEqual(epochs(alike), expected)
            with self.assertRaisesRegex(flowrun.Refusal, "rank 1 of 2 draws from other seeds"):
                start(1, 1).load_state_dict(within)
            with self.assertWarnsRegex(UserWarning, "the batches will differ"):
                start(1, 1).load_state_dict(between)
