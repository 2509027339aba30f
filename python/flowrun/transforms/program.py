"""A list of steps, cut into native runs and Python steps. The cuts follow from what each Python step returns."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from flowrun.transforms.containers import Convention
from flowrun.transforms.forms import Form, describe, form_of
from flowrun.transforms.native import Draws
from flowrun.transforms.reports import Report, Step
from flowrun.transforms.rules import Declined
from flowrun.transforms.runs import Run
from flowrun.transforms.steps import name_of, rule_for
from flowrun.transforms.watch import Watch

# A native run, or why one step has run in Python.
Part = Run | str


class Program:
    def __init__(self, name: str, steps: Sequence[Any], tell: Callable[[Report], None]) -> None:
        self._name, self._steps, self._tell = name, steps, tell
        self._watch = Watch()
        self._dtype = torch.get_default_dtype()
        self._parts: dict[tuple[int, Form | str, tuple[str, ...]], Part] = {}
        self._told: set[tuple[Part, ...]] = set()

    def is_stale(self) -> bool:
        return self._watch.sees_change() or self._dtype != torch.get_default_dtype()

    def apply(
        self, value: Any, convention: Convention, replayed: Callable[[], tuple[str, ...]], draw: Callable[[], Draws]
    ) -> Any:
        path: list[Part] = []
        place = 0
        while place < len(self._steps):
            image = convention.image_in(value)
            key = (place, form_of(image) or describe(image), replayed())
            part = self._parts.get(key) or self._parts.setdefault(key, self._part_at(*key))
            if isinstance(part, Run) and (result := part.apply(image, draw())) is not None:
                value = convention.value_of(result)
                place += len(part.steps)
            else:
                part = part if isinstance(part, str) else "an image is smaller than a crop"
                value = convention.call(self._steps[place], value)
                place += 1
            path.append(part)
        self._report(tuple(path))
        return value

    def report_untranslated(self, reason: str) -> None:
        self._report((reason,) * len(self._steps))

    def _part_at(self, place: int, source: Form | str, replayed: tuple[str, ...]) -> Part:
        try:
            if isinstance(source, Form):
                return Run(self._steps[place:], source, self._watch, replayed)
            rule_for(self._steps[place])
        except Declined as declined:
            return str(declined)
        return f"its input is {source}, and native stages start from one RGB image of 8 bits"

    def _report(self, path: tuple[Part, ...]) -> None:
        if path in self._told:
            return
        self._told.add(path)
        steps: list[Step] = []
        obstacle = ""
        for part in path:
            if isinstance(part, Run):
                steps += part.steps
            else:
                steps.append(Step(name_of(self._steps[len(steps)]), (), obstacle or part))
            obstacle = part.obstacle if isinstance(part, Run) else ""
        decodes = any(isinstance(part, Run) and part.source.is_file for part in path)
        self._tell(Report(self._name, tuple(steps), "file" if decodes else "pixels"))
