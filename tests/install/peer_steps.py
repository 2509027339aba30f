"""What check-gpu's peers do on the device, against plain references. check_gpu_test.py runs it with PyTorch."""

import colorsys
import unittest
from random import Random

import device_steps
import small_ssd
import torch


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


if __name__ == "__main__":
    unittest.main()
