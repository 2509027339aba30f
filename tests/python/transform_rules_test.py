"""Which steps are translated, and that they then give what their library gives."""

import albumentations
import numpy
import torch
import torchvision
from albumentations.pytorch import ToTensorV2
from flowrun.transforms import Translator, open_image, whole_chain
from timm.data import create_transform
from timm.data.transforms import ToNumpy
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2
from transform_cases import MEAN, STD, TransformCase, numbers, pillows, reasons, translated

BILINEAR, BICUBIC = v1.InterpolationMode.BILINEAR, v1.InterpolationMode.BICUBIC
NORMALIZED = 1 / 255 / STD[0]


def with_one_result(library):
    yield [library.Resize(48), library.CenterCrop(41)]
    yield [library.Resize((30, 90), BICUBIC)]
    yield [library.Resize([60], max_size=80)]
    yield [library.Resize(50), library.Resize((64, 40))]
    yield [library.CenterCrop((48, 64))]
    yield [library.CenterCrop((90, 80))]
    yield [library.Pad((1, 2, 3, 4), fill=(10, 20, 30)), library.Resize(40)]
    yield [library.Resize((40, 50)), library.RandomCrop((46, 54), padding=(1, 2, 3, 4), fill=7)]
    yield [library.RandomResizedCrop((20, 30), scale=(1, 1), ratio=(0.5, 0.5))]
    yield [library.RandomHorizontalFlip(1), library.RandomVerticalFlip(0)]
    yield [library.RandomVerticalFlip(1)]
    yield [library.RandomRotation((20, 20), fill=99)]
    yield [library.Grayscale(3)]
    yield [library.RandomGrayscale(1), library.RandomInvert(1)]
    yield [library.RandomApply([library.ColorJitter(contrast=(1.4, 1.4))], p=1)]
    yield [library.RandomApply([library.ColorJitter(brightness=0.9)], p=0)]
    yield [library.RandomSolarize(100, p=1), library.RandomPosterize(3, p=1), library.RandomEqualize(1)]
    yield [library.RandomAdjustSharpness(2, p=1)]
    yield [library.RandomAutocontrast(1)]
    yield [library.Compose([library.Resize(32)]), library.PILToTensor(), library.ToPILImage()]


class TorchvisionTest(TransformCase):
    def test_steps_on_pillow_images_give_torchvisions_pixels(self):
        for library in (v1, v2):
            for steps in with_one_result(library):
                with self.subTest(library=library.__name__, steps=steps):
                    self.assert_native(library.Compose(steps))

    def test_steps_on_tensors_give_torchvisions_pixels(self):
        for library, start in ((v1, v1.PILToTensor()), (v2, v2.ToImage())):
            for steps in list(with_one_result(library))[:-1]:
                if library is v1 and isinstance(steps[0], v1.Pad):
                    continue  # it fills tensors with one number only
                with self.subTest(library=library.__name__, steps=steps):
                    self.assert_native(library.Compose([start, *steps]))

    def test_each_ending_gives_its_own_type(self):
        for ending, level in (
            ([v1.ToTensor()], 1 / 255),
            ([v1.ToTensor(), v1.Normalize(0.5, 0.5), v1.Normalize(MEAN, STD)], 2 * NORMALIZED),
            ([v1.ToTensor(), v1.Normalize(MEAN, STD), v1.Resize(20), v1.Pad(3)], NORMALIZED),
            ([v1.PILToTensor(), v1.ConvertImageDtype(torch.float)], 1 / 255),
            ([v2.ToImage(), v2.ToDtype(torch.float32)], 1),
            ([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)], NORMALIZED),
            ([v2.ToImage(), v2.ToDtype(torch.uint8, scale=True), v2.ToPureTensor()], 1),
            ([ToNumpy()], 1),
        ):
            with self.subTest(ending=ending):
                self.assert_native(v2.Compose([v2.Resize(40), *ending]), level)

    def test_the_transform_of_pretrained_weights_is_native(self):
        preset = torchvision.models.ResNet50_Weights.IMAGENET1K_V2.transforms(crop_size=41, resize_size=48)
        self.assert_native(preset, NORMALIZED)
        self.assertEqual(whole_chain(preset).shape, (3, 41, 41))

    def test_the_training_presets_are_native_from_file_to_batch(self):
        for library in (v1, v2):
            for policy in (library.RandAugment(interpolation=BILINEAR), library.TrivialAugmentWide()):
                steps = [library.RandomResizedCrop(32), library.RandomHorizontalFlip(), policy, library.PILToTensor()]
                steps += [library.ConvertImageDtype(torch.float), library.Normalize(MEAN, STD), library.RandomErasing()]
                self.assertEqual(whole_chain(library.Compose(steps)).shape, (3, 32, 32))

    def test_erasing_writes_its_value_before_or_after_normalize(self):
        erase, normalize = v1.RandomErasing(1, scale=(0.2, 0.2), ratio=(4, 4), value=0.5), v1.Normalize(MEAN, STD)
        for steps, value in (([normalize, erase], 0.5), ([erase, normalize], (0.5 - MEAN[1]) / STD[1])):
            ours, report = translated(v1.Compose([v1.Resize((50, 40)), v1.ToTensor(), *steps]), pillows(self.files[0]))
            self.assertEqual(reasons(report), {})
            covered = (ours[1] - value).abs() < 1e-5
            self.assertEqual((int(covered.sum(0).max()), int(covered.sum(1).max())), (40, 10))

    def test_erasing_never_covers_a_whole_side(self):
        start = [v1.Resize((40, 40)), v1.ToTensor()]
        ours, _ = translated(v1.Compose([*start, v1.RandomErasing(1, (0.25, 0.25), (4, 4))]), pillows(self.files[0]))
        self.assert_close(ours, v1.Compose(start)(pillows(self.files[0])), 1 / 255)

    def test_pixels_in_any_layout_are_a_start_and_stay_as_they_were(self):
        array = numpy.array(pillows(self.files[0]))
        planes = torch.from_numpy(array).permute(2, 0, 1)
        resize = [v2.Resize(40), v2.RandomInvert(1)]
        for image, steps in (
            (pillows(self.files[0]), resize),
            (planes, resize),
            (planes.contiguous()[:, ::2, 3:], resize),
            (tv_tensors.Image(planes.contiguous()), resize),
            (array[:, ::-1, ::-1].copy()[::2], [v2.ToPILImage(), *resize]),
        ):
            before = numbers(image).copy()
            ours, report = translated(v2.Compose(steps), image)
            self.assertEqual((reasons(report), report.source), ({}, "pixels"))
            self.assert_close(ours, v2.Compose(steps)(image))
            numpy.testing.assert_array_equal(numbers(image), before)

    def test_what_is_not_equivalent_runs_as_it_is_with_a_reason(self):
        class Halve(v1.Resize):
            def forward(self, image):
                return image.reduce(2)

        hooked = v1.Resize(30)
        hooked.register_forward_hook(lambda _, __, image: image.rotate(90))
        for steps, reason in (
            ([Halve(10)], "not one of torchvision's"),
            ([hooked], "hooks"),
            ([v1.Resize(30, v1.InterpolationMode.LANCZOS)], "lanczos"),
            ([v2.Resize(30, v1.InterpolationMode.NEAREST)], "nearest"),
            ([v1.PILToTensor(), v1.Resize(30, antialias=False)], "antialias"),
            ([v1.PILToTensor(), v1.ConvertImageDtype(torch.float16)], "float32"),
            ([v1.Pad(3, padding_mode="reflect")], "reflect"),
            ([v2.Pad(3, fill={tv_tensors.Mask: 1, "others": 2})], "fill"),
            ([v2.Pad(-2)], "refuses"),
            ([v1.Grayscale()], "num_output_channels"),
            ([v1.RandomRotation((9, 9), expand=True)], "expand"),
            ([v1.GaussianBlur(3, 1)], "no native stage"),
        ):
            with self.subTest(steps=steps):
                ours, report = translated(v1.Compose(steps), open_image(self.files[0]))
                self.assertIn(reason, report.steps[-1].reason)
                self.assert_equal(ours, v1.Compose(steps)(pillows(self.files[0])))
                self.assertIsNone(whole_chain(v1.Compose([v1.Resize((9, 9)), *steps, v2.ToImage()])))

    def test_a_python_step_has_native_runs_on_both_sides(self):
        transform = v1.Compose([v1.Resize(40), lambda image: image.rotate(180), v1.ToTensor()])
        ours, report = translated(transform, open_image(self.files[0]))
        self.assertEqual([bool(step.reason) for step in report.steps], [False, True, False])
        self.assert_close(ours, transform(pillows(self.files[0])), 1 / 255)

    def test_a_call_with_a_mask_runs_as_it_is(self):
        transform, mask = v2.Compose([v2.Resize((20, 30))]), tv_tensors.Mask(torch.ones(75, 131))
        with Translator() as translator:
            image, small = transform(open_image(self.files[0]), mask)
            paired = transform({"image": open_image(self.files[0]), "mask": mask})
        self.assertEqual((small.shape, paired["mask"].shape), ((20, 30), (20, 30)))
        self.assert_equal(image, transform(pillows(self.files[0])))
        self.assertEqual([list(reasons(report)) for report in translator.report()], [["Resize"], ["Resize"]])

    def test_an_image_smaller_than_a_crop_gets_torchvisions_error(self):
        transform = v1.Compose([v1.RandomCrop(80), v1.ToTensor()])
        with self.assertRaisesRegex(ValueError, "Required crop size"):
            translated(transform, open_image(self.files[0]))
        with self.assertRaisesRegex(ValueError, "Required crop size"):
            whole_chain(transform).fill(self.files[:1], [0], torch.empty(1, 3, 80, 80), 1)


class TimmTest(TransformCase):
    def test_evaluation_gives_timms_pixels(self):
        self.assert_native(create_transform(40, interpolation="bicubic", crop_pct=0.9), NORMALIZED)
        self.assert_native(create_transform((3, 30, 44), crop_mode="squash", use_prefetcher=True))

    def test_training_is_native_from_file_to_batch(self):
        for options in (
            {"interpolation": "random"},
            {"color_jitter_prob": 0.8, "grayscale_prob": 0.2, "vflip": 0.5},
            {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "random", "re_prob": 0.25},
            {"auto_augment": "rand-m6-n3", "interpolation": "bicubic", "use_prefetcher": True},
        ):
            chain = whole_chain(create_transform(32, is_training=True, **options))
            self.assertEqual(chain.dtype, torch.uint8 if "use_prefetcher" in options else torch.float32)

    def test_other_policies_and_noise_stay_in_python(self):
        for options, name, reason in (
            ({"re_prob": 1, "re_mode": "pixel"}, "RandomErasing", "noise"),
            ({"auto_augment": "rand-m9-mmax12"}, "RandAugment", "mmax"),
            ({"auto_augment": "rand-m9-tweights"}, "RandAugment", "unweighted"),
            ({"auto_augment": "original"}, "AutoAugment", "no native stage"),
        ):
            _, report = translated(create_transform(32, is_training=True, **options), open_image(self.files[0]))
            self.assertEqual(list(reasons(report)), [name])
            self.assertIn(reason, reasons(report)[name])


class AlbumentationsTest(TransformCase):
    def setUp(self):
        self.image = numpy.array(pillows(self.files[0]))
        self.steps = [albumentations.CenterCrop(40, 52), albumentations.HorizontalFlip(p=1), albumentations.Normalize()]

    def test_all_but_the_resize_is_native(self):
        for ending in ([], [ToTensorV2()]):
            transform = albumentations.Compose([albumentations.Resize(47, 59), *self.steps, *ending])
            ours, report = translated(lambda image, transform=transform: transform(image=image), self.image)
            self.assertEqual((list(ours), list(reasons(report))), (["image"], ["Resize"]))
            self.assert_close(ours["image"], transform(image=self.image)["image"], NORMALIZED, within=0.001)

    def test_a_call_with_a_mask_runs_as_it_is(self):
        transform = albumentations.Compose(self.steps)
        ours, report = translated(lambda image: transform(image=image, mask=image[..., 0]), self.image)
        self.assertEqual(len(reasons(report)), 3)
        self.assert_equal(ours["mask"], transform(image=self.image, mask=self.image[..., 0])["mask"])
