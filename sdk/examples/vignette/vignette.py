from dataclasses import dataclass

import flowrun
import numpy


@flowrun.stage("vignette", needs="image", keeps_geometry=True)
@dataclass
class Vignette:
    """Darken the image towards its corners."""

    probability: float = flowrun.param(0.5, "Chance of a change.", between=(0, 1))
    strength: flowrun.Range = flowrun.param((0.2, 0.6), "The share of the light that a corner loses.", between=(0, 1))

    # Several processes are here at once, each with a copy of the stage.
    def apply(self, sample: flowrun.Sample, random: flowrun.Random) -> None:
        if not random.chance(self.probability):
            return
        image = sample.edit("image")  # uint8 [H, W, 3]
        down, across = (numpy.linspace(-1, 1, length, dtype=numpy.float32) ** 2 for length in image.shape[:2])
        light = 1 - random.uniform(self.strength) * (down[:, None] + across) / 2
        image[:] = image * light[:, :, None] + 0.5
