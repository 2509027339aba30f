"""A run: neighbouring steps that become one native call."""

from collections.abc import Sequence
from typing import Any

from flowrun.transforms import forms
from flowrun.transforms.files import contents_of
from flowrun.transforms.forms import Form
from flowrun.transforms.native import Draws, Stage, Target, chain_of
from flowrun.transforms.reports import Step
from flowrun.transforms.rules import Declined, require
from flowrun.transforms.steps import name_of, translate
from flowrun.transforms.watch import Watch

# These cost Python little more than the copy that a native run starts with.
CHEAP = {"center_crop", "flip", "pad", "random_crop", "random_erase"}
WITHOUT_DRAWS = {"center_crop", "pad", "resize"}


def draws_nothing(stages: Sequence[Stage]) -> bool:
    return all(stage.stage in WITHOUT_DRAWS and len(stage.variants) == 1 for stage in stages)


def only_crops(stages: Sequence[Stage]) -> bool:
    return len(stages) == 1 and stages[0].stage in ("center_crop", "random_crop")


def is_quicker(stages: Sequence[Stage], source: Form, result: Form) -> bool:
    if any(stage.stage not in CHEAP for stage in stages):
        return True
    if source.is_file:
        return bool(stages) or result.kind != "pillow"
    return result.scaling is not None and source.kind not in forms.TENSORS


class Run:
    def __init__(self, steps: Sequence[object], source: Form, watch: Watch, replayed: tuple[str, ...] = ()) -> None:
        """Takes as many of the first steps as it can. Raises Declined if that is none.

        The random steps of the `replayed` libraries must draw from their own generators.
        """
        stages: list[Stage] = []
        self.steps: list[Step] = []
        self.source = self.result = source
        self.obstacle = ""  # why the step after it is not one of them
        for step in steps:
            try:
                more, form = translate(step, self.result, watch)
                may_draw = not type(step).__module__.startswith(replayed)
                require(may_draw or draws_nothing(more), "the dataset seeds or saves the generator that it draws from")
                if not stages and only_crops(more) and not source.is_file and source.kind != "array":
                    raise Declined("on decoded pixels it is quicker in Python, which copies only the crop")
            except Declined as declined:
                if not self.steps:
                    raise
                self.obstacle = str(declined)
                break
            names = [stage.stage for stage in more]
            if form.scaling not in (self.result.scaling, forms.LEVELS, forms.FRACTIONS):
                names.append("normalize")
            self.steps.append(Step(name_of(step), tuple(dict.fromkeys(names)), ""))
            stages += more
            self.result = form
        require(is_quicker(stages, source, self.result), "by itself it is as quick in Python")
        self.chain = chain_of(stages, self.result.scaling)

    def apply(self, image: Any, draws: Draws) -> Any:
        """None if the image is too small for a crop, which Python must then deal with."""
        memory = self._render(contents_of(image), draws) if self.source.is_file else None
        if memory is None:
            memory = self._render(forms.pixels_of(image, self.source.kind), draws)
        return None if memory is None else forms.finish(memory, self.result.kind, image)

    def _render(self, source: Any, draws: Draws) -> Any:
        form = self.result
        if (size := form.size or self.chain.render(source, draws, None)) is None:
            return None
        memory, address = forms.allocate(form, size)
        target = Target(address, size, form.scaling is not None, form.kind in ("pillow", "array"))
        return memory if self.chain.render(source, draws, target) else None
