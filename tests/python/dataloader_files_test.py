"""flowrun.DataLoader on folders of images: its routes, `explain` and `verdict`."""

import itertools
import multiprocessing
import threading
import warnings
from unittest import mock

import flowrun
import torch
from dataloader_cases import Calls, DataLoaderCase, Draws, Stream, epochs, seed_all, write_photos
from flowrun.dataloader import loop, verdict
from PIL import Image
from simulated_cuda import SimulatedCuda
from torch.utils import data
from torchvision import transforms
from torchvision.datasets import ImageFolder


def recipe(*steps):
    return transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.25] * 3)])


def training():
    return recipe(transforms.RandomResizedCrop(40), transforms.RandomHorizontalFlip())


def evaluation():
    return recipe(transforms.Resize(48), transforms.CenterCrop(40))


def own_step(image):
    return image


def batches_of(dataset, **arguments):
    seed_all(0)
    return list(flowrun.DataLoader(dataset, 3, **arguments))


class FolderCase(DataLoaderCase):
    def setUp(self):
        super().setUp()
        write_photos(self.folder)


class Folders(FolderCase):
    def assert_within_a_level(self, found, expected):
        self.assert_equal_batches([labels for _, labels in found], [labels for _, labels in expected])
        for (ours, _), (theirs, _) in zip(found, expected, strict=True):
            self.assertLess((ours - theirs).abs().mean() * 0.25 * 255, 1)

    def test_nested_folders_give_torchvisions_batches_without_a_process(self):
        folder = ImageFolder(self.folder)
        dataset = data.Subset(data.ConcatDataset([data.Subset(folder, [9, 0]), folder]), [11, 0, 1, 2, 7])
        loader = flowrun.DataLoader(dataset, 2, num_workers=2)
        folder.transform = evaluation()
        with (
            mock.patch.object(transforms.Resize, "__call__", side_effect=AssertionError),
            mock.patch("os.fork") as fork,
        ):
            found = list(loader)
        fork.assert_not_called()
        self.assert_within_a_level(found, list(data.DataLoader(dataset, 2)))

    def test_every_route_gives_the_same_bits(self):
        Image.open(self.folder / "class0/0.jpg").save(self.folder / "class0/other.png")
        folder = ImageFolder(self.folder, training())
        expected = batches_of(folder, shuffle=True, num_workers=2)
        own = Calls(
            lambda index: (folder.transform(flowrun.open_image(folder.imgs[index][0])), folder.targets[index]), 11
        )
        for dataset, arguments in (
            (folder, {"num_workers": 0}),
            (folder, {"num_workers": 2, "collate_fn": lambda samples: data.default_collate(samples)}),
            (ImageFolder(self.folder, training(), target_transform=int), {"num_workers": 0}),
            (own, {"num_workers": 1}),
        ):
            self.assert_equal_batches(batches_of(dataset, shuffle=True, **arguments), expected)

    def test_a_folders_own_code_is_run(self):
        class Negated(ImageFolder):
            def __getitem__(self, index):
                image, label = super().__getitem__(index)
                return -image, label

        def flipped(file):
            return Image.open(file).transpose(Image.Transpose.FLIP_TOP_BOTTOM)

        def init(number):
            data.get_worker_info().dataset.target_transform = lambda label: label + 5

        for dataset, arguments in (
            (Negated(self.folder, evaluation()), {}),
            (ImageFolder(self.folder, evaluation(), loader=flipped), {}),
            (ImageFolder(self.folder, evaluation()), {"worker_init_fn": init}),
        ):
            expected = list(data.DataLoader(dataset, 3, num_workers=1, **arguments))
            self.assert_within_a_level(batches_of(dataset, num_workers=1, **arguments), expected)

    def test_buffers_are_reused_only_when_dropped(self):
        loader = flowrun.DataLoader(ImageFolder(self.folder, training()), sampler=list(range(10)) * 4, num_workers=2)
        kept = [(images[0, 1], images[0, 1].clone()) for images, _ in loader]
        self.assertLessEqual(len({images.data_ptr() for images, _ in loader}), 8)
        self.assert_equal_batches(*zip(*kept, strict=True))

    def test_a_damaged_file_is_named_and_the_threads_end(self):
        (self.folder / "class1/3.jpg").write_bytes((self.folder / "class1/3.jpg").read_bytes()[:900])
        for arguments in {}, {"collate_fn": list}:
            with self.assertRaisesRegex(OSError, r"at sample 6 \(.*class1/3.jpg\)(?s:.*)truncated"):
                batches_of(ImageFolder(self.folder, evaluation()), num_workers=1, **arguments)
        self.assertEqual(multiprocessing.active_children(), [])

    def test_leaving_a_loop_ends_its_threads(self):
        before = set(threading.enumerate())
        next(iter(flowrun.DataLoader(ImageFolder(self.folder, training()), num_workers=2)))
        for thread in set(threading.enumerate()) - before:
            thread.join(30)
            self.assertFalse(thread.is_alive())

    def test_workers_can_be_forked_while_native_threads_run(self):
        folder = ImageFolder(self.folder, training())
        busy = iter(flowrun.DataLoader(folder, 64, sampler=itertools.cycle(range(10)), num_workers=2))
        expected = batches_of(folder, num_workers=0)
        for _ in range(3):
            next(busy)
            self.assert_equal_batches(batches_of(folder, num_workers=2, worker_init_fn=abs, timeout=30), expected)

    def test_timms_dataset_is_native_and_still_skips_a_damaged_file(self):
        from timm.data import ImageDataset

        warnings.simplefilter("ignore", ResourceWarning)  # it leaves its files open
        (self.folder / "class1/3.jpg").write_bytes(b"no photo")
        dataset = ImageDataset(str(self.folder), transform=evaluation())
        self.assertIn("native thread", flowrun.DataLoader(dataset).explain())
        with self.assertLogs("timm"):
            self.assert_within_a_level(batches_of(dataset), list(data.DataLoader(dataset, 3)))

    def test_a_simulated_gpu_is_sent_pinned_levels_and_the_state_is_not_ahead(self):
        folder, plain_empty = ImageFolder(self.folder, training()), torch.empty

        def empty(*shape, pin_memory=False, **options):
            return plain_empty(*shape, **options).pin_memory() if pin_memory else plain_empty(*shape, **options)

        expected = batches_of(folder)
        with SimulatedCuda() as cuda, mock.patch("torch.empty", empty), mock.patch("torch.cuda.set_device"):
            torch.testing.assert_close(batches_of(folder, device="cuda"), expected, rtol=0, atol=0.51 / 255 / 0.25)
            self.assertEqual(cuda.sent, [torch.uint8, torch.int64] * 4)
            loader = flowrun.DataLoader(range(9), 3, num_workers=1, device="cuda")
            self.assertEqual(next(iter(loader)).tolist(), [0, 1, 2])
            loader.load_state_dict(loader.state_dict())
            self.assertEqual(epochs(loader), [[3, 4, 5], [6, 7, 8]])


class Explain(FolderCase):
    def test_it_lists_each_step_with_its_place_and_the_reason(self):
        native = flowrun.DataLoader(ImageFolder(self.folder, training()), num_workers=2).explain()
        self.assertRegex(native, r"on 2 native threads\nCompose, fused with decoding:\n  RandomResizedCrop +native")
        mixed = ImageFolder(self.folder, recipe(transforms.RandomResizedCrop(40), own_step))
        text = flowrun.DataLoader(mixed, num_workers=2).explain()
        self.assertRegex(text, r"in 2 worker processes, because the transform(?s:.*)own_step +Python: \w")

    def test_it_recommends_open_image_only_where_python_decodes(self):
        file, transform = self.folder / "class0/0.jpg", training()
        for opener, is_recommended in (lambda file: Image.open(file).convert("RGB"), True), (flowrun.open_image, False):
            dataset = Calls(lambda index, opener=opener: transform(opener(file)))
            self.assertEqual("open_image" in flowrun.DataLoader(dataset, num_workers=0).explain(), is_recommended)

    def test_it_changes_no_batch(self):
        counter = itertools.count()
        for make, workers in (Draws, 0), (Stream, 0), (lambda: Calls(lambda index: next(counter)), 1):
            seed_all(0)
            expected = epochs(flowrun.DataLoader(make(), 4, num_workers=workers))
            seed_all(0)
            loader = flowrun.DataLoader(make(), 4, num_workers=workers)
            loader.explain()
            self.assertEqual(epochs(loader), expected)


class Verdict(FolderCase):
    def verdict_of(self, dataset, waits, step, **arguments):
        """On a simulated clock, over two epochs. It is read before and after each wait."""
        loader = flowrun.DataLoader(dataset, 2, **arguments)
        for _ in range(2):
            ticks = itertools.accumulate(seconds for wait in [*waits, 0] for seconds in (step, wait))
            with mock.patch.object(loop, "time", mock.Mock(perf_counter=ticks.__next__)):
                list(loader)
        with mock.patch.object(verdict, "share_of_cores", return_value=4):
            return loader.verdict()

    def test_it_gives_the_share_of_waiting_and_the_remedies(self):
        self.assertIn("no verdict after 0 batches", flowrun.DataLoader(Draws()).verdict())
        folder = ImageFolder(self.folder, training())
        self.assertIn("hardly waits for data: 1% of its time over 10", self.verdict_of(folder, [1] * 5, 100))
        self.assertEqual(
            self.verdict_of(folder, [8] * 5, 9, num_workers=1),
            "the loop waits for data: 50% of its time over 10 batches\n"
            "  raise num_workers from 1 to 4, this rank's share of the cores",
        )
        mixed = ImageFolder(self.folder, recipe(transforms.RandomResizedCrop(40), own_step))
        text = self.verdict_of(mixed, [8, 1, 1, 1, 1], 1, num_workers=1)
        self.assertIn("persistent_workers=True: 50% of the wait", text)
        self.assertIn("steps that run in Python: own_step", text)
