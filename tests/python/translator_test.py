"""The Translator's draws and hooks, open_image, and whole batches of files."""

import os
import pickle
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import torch
from flowrun import Refusal
from flowrun.transforms import Translator, open_image, whole_chain
from PIL import Image, UnidentifiedImageError
from timm.data import create_transform
from torch import get_rng_state, set_rng_state
from torchvision import transforms as v1
from transform_cases import MEAN, STD, TransformCase, generated_photo, pillows, reasons, translated


def random_crops():
    return v1.Compose([v1.RandomResizedCrop(24), v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize(MEAN, STD)])


def small():
    return v1.Compose([v1.Resize((24, 32)), v1.PILToTensor()])


def filled(chain, files, keys=None, threads=2, dtype=None):
    out = torch.empty(len(files), *chain.shape, dtype=dtype or chain.dtype)
    chain.fill(files, keys or range(len(files)), out, threads)
    return out


class TranslatorTest(TransformCase):
    def test_draws_depend_on_the_key_and_differ_between_calls(self):
        transform = random_crops()
        views = []
        with pickle.loads(pickle.dumps(Translator())) as translator:
            for key in (2**64 - 1, 5, 2**64 - 1):
                translator.begin_sample(key)
                views += [transform(open_image(self.files[0])).numpy().tobytes() for _ in range(2)]
        self.assertEqual((len(set(views[:4])), views[4:]), (4, views[:2]))
        self.assertEqual(pickle.loads(pickle.dumps(translator.report())), translator.report())

    def test_a_dataset_that_repeats_its_draws_keeps_image_and_mask_together(self):
        transform = v1.Compose([v1.RandomCrop(30), v1.RandomHorizontalFlip(), v1.PILToTensor()])
        mask = pillows(self.files[0]).getchannel(1)

        def by_seed(file):
            torch.default_generator.manual_seed(3)
            image = transform(file)
            torch.default_generator.manual_seed(3)
            return image, transform(mask)

        def by_state(file):
            state = torch.get_rng_state()
            image = transform(file)
            torch.set_rng_state(state)
            return image, transform(mask)

        def by_imported_names(file):
            state = get_rng_state()
            image = transform(file)
            set_rng_state(state)
            return image, transform(mask)

        def by_generator(file):
            state = torch.default_generator.get_state()
            image = transform(file)
            torch.default_generator.set_state(state)
            return image, transform(mask)

        for pair in (by_seed, by_state, by_imported_names, by_generator):
            torch.manual_seed(0)
            (image, cropped), _ = translated(pair, open_image(self.files[0]))
            self.assert_equal(image[1], cropped[0])

    def test_seeding_numpy_concerns_only_timms_steps(self):
        transform = create_transform(24, is_training=True)

        def reseeding(image):
            numpy.random.seed(1)
            return transform(image)

        _, report = translated(reseeding, open_image(self.files[0]))
        self.assertEqual(list(reasons(report)), ["RandomResizedCropAndInterpolation"])

    def test_changes_to_a_transform_are_noticed(self):
        resize, normalize = v1.Resize([20, 20]), v1.Normalize(torch.zeros(3), [2, 2, 2])
        transform = v1.Compose([resize, v1.ToTensor(), normalize])
        with Translator() as translator:
            for change in (
                lambda: None,
                lambda: resize.size.__setitem__(0, 30),
                lambda: setattr(resize, "size", 40),
                lambda: normalize.mean.add_(0.5),
                lambda: setattr(normalize, "mean", torch.ones(3)),
                lambda: transform.transforms.insert(0, v1.RandomVerticalFlip(1)),
            ):
                change()
                expected = pillows(self.files[0])
                for step in transform.transforms:
                    expected = step(expected)
                self.assert_close(transform(open_image(self.files[0])), expected, 1 / 510)
        self.assertEqual([reasons(report) for report in translator.report()], [{}, {}])

    def test_it_acts_only_in_its_own_thread_and_leaves_nothing_behind(self):
        before = v1.Compose.__call__, torch.manual_seed
        with Translator() as translator, ThreadPoolExecutor(1) as pool:
            pool.submit(small(), open_image(self.files[0])).result()
            self.assertEqual(translator.report(), [])
            small()(open_image(self.files[0]))
            self.assertEqual(len(translator.report()), 1)
        self.assertEqual((v1.Compose.__call__, torch.manual_seed), before)


class FilesTest(TransformCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        photo, turned = generated_photo(300, 200), Image.Exif()
        turned[0x0112] = 6
        cls.odd_files = [
            cls.save("turned.jpg", photo, exif=turned),
            cls.save("progressive.jpg", photo, progressive=True),
            cls.save("grey.jpg", photo.convert("L")),
            cls.save("inks.jpg", photo.convert("CMYK")),
            cls.save("png.jpg", photo.convert("RGBA"), format="PNG"),
            cls.save("damaged.jpg", photo),
        ]
        whole = Path(cls.odd_files[-1]).read_bytes()
        Path(cls.odd_files[-1]).write_bytes(whole[: len(whole) // 2] + b"\xff\xd9")
        (cls.folder / "cut.jpg").write_bytes(whole[: len(whole) // 2])
        (cls.folder / "page.jpg").write_text("<html>")

    def test_open_image_gives_pillows_pixels(self):
        for file in self.odd_files:
            numpy.testing.assert_array_equal(open_image(file), pillows(file), file)
            ours, theirs = open_image(file), pillows(file)
            for image in (ours, theirs):
                image.thumbnail((20, 20))
            numpy.testing.assert_array_equal(ours, theirs, file)

    def test_any_file_is_transformed_as_pillow_reads_it(self):
        for file in self.odd_files:
            with self.subTest(file=file):
                self.assert_close(translated(small(), open_image(file))[0], small()(pillows(file)), within=1.5)

    def test_an_image_that_was_drawn_on_or_drafted_is_not_read_again(self):
        drawn = open_image(self.files[0])
        drawn.paste("red", (0, 0, 60, 60))
        with Image.open(self.files[0]) as drafted:
            drafted.draft("RGB", (30, 18))
            for image in (drawn, drafted):
                transform = v1.Compose([v1.Pad(2), v1.ToTensor()])
                ours, report = translated(transform, image)
                self.assertEqual((reasons(report), report.source), ({}, "pixels"))
                self.assert_close(ours, transform(image), 1 / 255, within=0.001)

    def test_faulty_files_raise_pillows_errors(self):
        for name, kind, text in (
            ("cut.jpg", OSError, "truncated"),
            ("page.jpg", UnidentifiedImageError, "page.jpg"),
            ("absent.jpg", FileNotFoundError, "absent.jpg"),
            ("", IsADirectoryError, "directory"),
        ):
            with self.assertRaisesRegex(kind, text):
                open_image(self.folder / name)
            with self.assertRaisesRegex(kind, text):
                filled(whole_chain(small()), [self.files[0], self.folder / name])

    def test_pillows_limit_on_the_size_holds(self):
        self.addCleanup(setattr, Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
        Image.MAX_IMAGE_PIXELS = 1000
        with self.assertRaises(Image.DecompressionBombError):
            filled(whole_chain(small()), self.files)

    def test_a_batch_has_the_bits_of_its_single_samples(self):
        files = (self.files + self.odd_files) * 4
        keys = [2**64 - 1 - 7**place % 2**63 for place in range(len(files))]
        policy = create_transform(24, is_training=True, auto_augment="rand-m9", interpolation="random", re_prob=0.5)
        for transform in (random_crops(), policy):
            singles = [translated(transform, open_image(file), key)[0] for file, key in zip(files, keys, strict=True)]
            for threads in (1, 3):
                self.assert_equal(filled(whole_chain(transform), files, keys, threads), torch.stack(singles))

    def test_levels_and_the_normalization_give_the_batch(self):
        chain = whole_chain(random_crops())
        mean, std = (torch.tensor(numbers)[:, None, None] for numbers in chain.normalization)
        gaps = filled(chain, self.files, dtype=torch.uint8) - (filled(chain, self.files) * std + mean)
        self.assertLessEqual(gaps.abs().max(), 0.501)
        self.assertIsNone(whole_chain(small()).normalization)

    def test_only_tensors_of_one_shape_make_a_whole_chain(self):
        for steps in ([v1.Resize(20), v1.ToTensor()], [v1.Resize((20, 20))], []):
            self.assertIsNone(whole_chain(v1.Compose(steps)))
        self.assertIsNone(whole_chain(None))

    def test_a_tensor_that_does_not_fit_is_refused(self):
        fitting = torch.empty(3, 3, 24, 32, dtype=torch.uint8)
        for out in (fitting[:2], fitting.float(), fitting.contiguous(memory_format=torch.channels_last)):
            with self.assertRaisesRegex(Refusal, "contiguous CPU tensor"):
                whole_chain(small()).fill(self.files, [1, 2, 3], out, 1)

    def test_a_child_that_is_forked_during_a_fill_can_fill(self):
        chain, files = whole_chain(small()), self.odd_files[:1] * 8
        expected, done = filled(chain, files).numpy(), threading.Event()

        def keep_filling():
            while not done.is_set():
                filled(chain, files)

        with ThreadPoolExecutor(1) as pool, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # of a fork beside threads
            filling = pool.submit(keep_filling)
            try:
                for _ in range(5):
                    if (child := os.fork()) == 0:
                        signal.alarm(60)
                        try:
                            os._exit(0 if (filled(chain, files).numpy() == expected).all() else 1)
                        finally:
                            os._exit(2)
                    self.assertEqual(os.waitpid(child, 0)[1], 0)
            finally:
                done.set()
            filling.result()
