"""The gradients of a batch's mean loss, over all its parts and replicas."""

import contextlib
import math
from dataclasses import dataclass
from typing import Any

import torch

from flowrun.errors import Refusal
from flowrun.stages.draws import draw
from flowrun.stages.seeding import Seeds
from flowrun.training.arrays import Tensors
from flowrun.training.batch_norm import SharedStatistics
from flowrun.training.group import Group
from flowrun.training.losses import Terms
from flowrun.training.numerics import Mark, autocast
from flowrun.training.objectives import Objective, tally
from flowrun.training.parts import Part
from flowrun.training.settings import Settings
from flowrun.training.watches import Trace


def seed(key: int, device: torch.device) -> None:
    Seeds().use(key)
    if device.type == "cuda":
        torch.cuda.manual_seed(draw(key, 0))


@dataclass
class Outcome:
    """It is the same in all replicas, but for the time."""

    loss: float
    figures: dict[str, float | None]
    norm: float  # of the mean's gradients
    divisor: float  # which makes those of the parameters' own
    exchange_seconds: float

    def is_finite(self) -> bool:
        return math.isfinite(self.loss) and math.isfinite(self.norm)


class Gradients:
    def __init__(self, objective: Objective, settings: Settings, group: Group, norms: list[torch.nn.Module]) -> None:
        """`norms` are the BatchNorm layers that take statistics."""
        self.parameters: Tensors = {name: it for name, it in objective.model.named_parameters() if it.requires_grad}
        self._settings = settings
        self._device = torch.device(settings.device)
        self._group = group
        is_shared = settings.batch_norm == "sync" and group.count > 1 and norms
        self._statistics = SharedStatistics(norms) if is_shared else None
        self._wrapped = group.wrap(objective)
        self._names: list[str] | None = None  # of the loss and the figures
        self._stand_in: Tensors | None = None  # a sample for a replica that has none, and must still pass BatchNorm

    def compute(self, parts: list[Part], scale: float, trace: Trace | None = None) -> Outcome:
        for parameter in self.parameters.values():
            parameter.grad = None
        if self._statistics is None:
            parts = [part for part in parts if part.keys] or parts[:1]
        elif self._stand_in is None:
            own = [{name: it[:1].cpu().clone() for name, it in part.tensors.items()} for part in parts if part.keys]
            first = next(samples[0] for samples in self._group.gather(own[:1]) if samples)
            self._stand_in = {name: tensor.to(self._device) for name, tensor in first.items()}
        all_terms = []
        for part in parts:
            with self._group.held_back(self._wrapped, part is not parts[-1]):
                terms = self._forward(part, trace)
                total = terms["loss"][0]
                total.backward(torch.full_like(total, scale if part.keys else 0))
            all_terms += [terms] if part.keys else []
        # As in `trainer`, a parameter that the loss does not reach has a gradient of 0, on any number of replicas.
        for parameter in self.parameters.values():
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        return self._conclude(all_terms, scale)

    def _forward(self, part: Part, trace: Trace | None) -> Terms:
        seed(part.random_key, self._device)
        if self._statistics is not None:
            self._statistics.share = 1 if part.keys else 0
        watch = trace.watch(part) if trace is not None and part.keys else contextlib.nullcontext()
        with autocast(self._settings, self._device), watch:
            terms: Terms = self._wrapped(part.tensors or self._stand_in)
        if self._statistics is not None:
            self._statistics.share = None
        return terms

    def _conclude(self, all_terms: list[Terms], scale: float) -> Outcome:
        if self._names is None:
            self._names = max(self._group.gather(list(all_terms[0]) if all_terms else []), key=len)
        totals = torch.zeros(len(self._names), 2, dtype=torch.float64, device=self._device)
        for terms in all_terms:
            if terms.keys() != set(self._names):
                raise Refusal(f"the model gives {list(terms)} after {self._names}\n  give the same in every step")
            totals += tally({name: terms[name] for name in self._names})
        self._group.sum(totals)
        exchanged = Mark(self._device)
        norms = torch.stack([norm.double() for norm in torch._foreach_norm(self._gradients())])
        numbers = torch.cat([norms.norm()[None], totals.flatten()])
        Mark(self._device).wait()
        norm, loss, count, *rest = numbers.tolist()
        count = count if count > 0 else 1
        divisor = count * scale / self._group.count
        pairs = zip(self._names[1:], rest[::2], rest[1::2], strict=True)
        figures = {name: total / number if number > 0 else None for name, total, number in pairs}
        waited = self._group.last_bucket.seconds_until(exchanged) if self._group.last_bucket else 0
        return Outcome(loss / count, figures, norm / divisor, divisor, waited)

    def _gradients(self) -> list[Any]:
        return [parameter.grad for parameter in self.parameters.values()]

    def average_and_clip(self, outcome: Outcome) -> None:
        most_norm, most_value = self._settings.clip_norm, self._settings.clip_value
        shrink = most_norm / outcome.norm if most_norm is not None and outcome.norm > most_norm else 1
        torch._foreach_mul_(self._gradients(), shrink / outcome.divisor)
        if most_value is not None:
            torch.nn.utils.clip_grad_value_(self.parameters.values(), most_value)

    def bytes(self) -> int:
        """That a replica exchanges in a step."""
        return self._group.wire_bytes() * sum(int(parameter.numel()) for parameter in self.parameters.values())
