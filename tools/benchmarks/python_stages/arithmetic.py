import random
from dataclasses import dataclass

import flowrun


@flowrun.stage("arithmetic", makes={"total": "data"}, keeps_geometry=True)
@dataclass
class Arithmetic:
    """Add up random numbers in pure Python, which holds the GIL."""

    terms: int = 0
    edits: bool = False

    def apply(self, sample: flowrun.Sample, keyed: flowrun.Random) -> None:
        sample.add("total", "data", float(sum(random.random() ** 2 for _ in range(self.terms))))
        if self.edits:
            sample.edit("image")[0, 0] = keyed.integer(0, 255)
