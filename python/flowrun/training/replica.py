"""One replica: a model on its device, and the step that keeps it equal to the others."""

import math
from typing import Any

import torch

from flowrun.errors import Error, Refusal
from flowrun.training.arrays import Tensors, group_of, load_into
from flowrun.training.average import Average
from flowrun.training.batch_norm import batch_norms_of
from flowrun.training.gradients import Gradients, Outcome, seed
from flowrun.training.group import Group
from flowrun.training.numerics import LossScale, autocast, take_device
from flowrun.training.objectives import Objective, tally
from flowrun.training.optimizers import Optimizer
from flowrun.training.parts import Part, parts_of
from flowrun.training.settings import Settings
from flowrun.training.watches import LayerNorms, Trace, buffers_of, first_fault, put_back

MOST_KEYS = 32  # that a message names


class Replica:
    def __init__(self, objective: Objective, settings: Settings) -> None:
        self.device = take_device(settings)
        self._objective, self._model, self._settings = objective, objective.model, settings
        self._average: Average | None = None
        objective.freeze(settings)
        objective.move(self.device, settings.channels_last)
        if not settings.trains:
            return
        if settings.compile:
            objective.compiled_part().compile()
        objective.train()
        norms = [norm for norm in batch_norms_of(self._model).values() if norm.training]
        self._group = Group(self.device, settings.rank, settings.group)
        self._gradients = Gradients(objective, settings, self._group, norms)
        self._optimizer = Optimizer(self._gradients.parameters, settings)
        self._average = Average(self._model) if settings.averages else None
        self._scale = LossScale.first_for(settings.batch_size) if settings.precision == "fp16" else None
        self._skipped_in_a_row = 0

    def _switch(self, trains: bool) -> None:
        if self._average is not None:
            self._average.show(not trains)
        if self._objective.training != trains:
            self._objective.train(trains)

    def train(
        self, batch: Tensors, attributes: dict[str, Any], number: int, key: int, rate_factor: float, ema_decay: float
    ) -> tuple[dict[str, Any], str | None, Tensors]:
        """The step's result, what was wrong if it is skipped, and the fields of a trace."""
        if attributes.get("no_update"):  # momentum and decay would move the weights even without a sample
            return {"loss": None, "skipped": True}, None, {}
        self._switch(trains=True)
        settings, gradients = self._settings, self._gradients
        parts = parts_of(batch, attributes, settings.accumulate, key)
        trace = Trace(self._model, not settings.compile) if attributes.get("trace") else None
        buffers = buffers_of(self._model) if settings.skip_non_finite else {}
        scale = self._scale.factor if self._scale else 1
        outcome = gradients.compute(parts, scale, trace)
        overflowed = not outcome.is_finite() and math.isfinite(outcome.loss) and self._scale and self._scale.shrink()
        if overflowed and trace is not None:  # a skipped step would leave nothing to compare
            return self.train(batch, attributes, number, key, rate_factor, ema_decay)
        result: dict[str, Any] = {
            "loss": outcome.loss if outcome.is_finite() or overflowed else None,
            "learning_rate": settings.learning_rate * rate_factor,
            "gradient_norm": outcome.norm if outcome.is_finite() else None,
            **({"loss_scale": scale} if self._scale else {}),
            "gradient_bytes": gradients.bytes() if settings.replicas > 1 else 0,
            **outcome.figures,
            "exchange_seconds": outcome.exchange_seconds,
        }
        if overflowed:
            return {**result, "skipped": True}, None, {}
        if not outcome.is_finite():
            put_back(self._model, buffers)
            return {**result, "skipped": True}, f"at step {number}, {self._skip_or_stop(parts, outcome)}", {}

        def again() -> float:
            gradients.average_and_clip(later := gradients.compute(parts, scale))
            return later.loss

        if trace is not None:
            trace.add_gradients(gradients.parameters, outcome.divisor)
        norms = LayerNorms(gradients.parameters, outcome.divisor) if attributes.get("norms") else None
        gradients.average_and_clip(outcome)
        self._optimizer.step(rate_factor, outcome.loss, again)
        self._skipped_in_a_row = 0
        if self._scale is not None:
            self._scale.count_sound_step()
        if self._average is not None:
            self._average.update(ema_decay)
        if norms is not None:
            result["layers"] = norms.after_update()
        return result, None, trace.fields if trace else {}

    def _skip_or_stop(self, parts: list[Part], outcome: Outcome) -> str:
        def loss_of(part: Part) -> Any:
            seed(part.random_key, self.device)
            with autocast(self._settings, self.device):
                return self._objective(part.tensors)["loss"][0]

        own = [first_fault(self._model, part, loss_of) for part in parts if part.keys]
        faults = [fault for of_replica in self._group.gather(own) for fault in of_replica]
        depth, place, _ = min(faults)
        keys = [key for fault in faults if fault[0] == depth for key in fault[2]]
        named = ", ".join(keys[:MOST_KEYS]) + ", ..." * (len(keys) > MOST_KEYS)
        fault = (
            f"the {'gradient' if math.isfinite(outcome.loss) else 'loss'} is not finite, first in {place}, with "
            f"{len(keys)} sample{'s' * (len(keys) != 1)}: {named}"
        )
        before, self._skipped_in_a_row = self._skipped_in_a_row, self._skipped_in_a_row + 1
        if self._skipped_in_a_row <= self._settings.skip_non_finite:
            return fault
        raise Error(
            f"{fault}\n  no update is made{f', as in the {before} steps before' * (before > 0)}, and a run resumes "
            "from its last checkpoint. Check those samples, lower optimizer.learning_rate, lengthen schedule.warmup, "
            "or set clip_norm; skip_non_finite skips such steps"
            + "\n  fp16 holds no number above 65,504, which float32 and bf16 do"
            * (self._scale is not None)
        )

    def settle(self) -> None:
        """The first replica's running statistics are the ones that are saved, so all evaluate with them."""
        self._switch(trains=True)
        self._group.broadcast([*self._model.buffers(), *(self._average.buffers if self._average else [])])

    def evaluate(self, batch: Tensors) -> tuple[dict[str, Any], Tensors]:
        """The attributes and the fields that the batch gains."""
        self._switch(trains=False)
        seed(0, self.device)
        with torch.no_grad(), autocast(self._settings, self.device):
            outputs, terms = self._objective.predict(batch, with_loss=not self._settings.predicts)
        outputs = {name: output.float() if output.is_floating_point() else output for name, output in outputs.items()}
        if terms is None:
            return {}, outputs
        pairs = dict(zip(terms, tally(terms).tolist(), strict=True))
        total, count = pairs.pop("loss")
        figures = {name: {"sum": pair[0], "count": pair[1]} for name, pair in pairs.items()}
        return {"loss_sum": total, "loss_count": count, "figures": figures}, outputs

    def save(self) -> tuple[dict[str, Any], Tensors]:
        self._switch(trains=True)
        averaged = self._average.tensors if self._average else {}
        attributes, tensors = self._optimizer.save()
        for name, tensor in self._model.state_dict().items():
            tensors[f"model/{name}"] = averaged.get(name, tensor)
            if name in averaged:
                tensors[f"raw/{name}"] = tensor
        attributes["skipped_in_a_row"] = self._skipped_in_a_row
        if self._scale is not None:
            attributes.update(loss_scale=self._scale.factor, steps_at_loss_scale=self._scale.sound_steps)
        return attributes, tensors

    def load(self, snapshot: Tensors, attributes: dict[str, Any]) -> None:
        self._switch(trains=True)
        weights = group_of(snapshot, "model")
        for prefix, layer in self._model.named_modules():
            for name in [name for name, buffer in layer._buffers.items() if buffer is None]:  # until the first step
                if (stored := weights.get(f"{prefix}.{name}".lstrip("."))) is not None:
                    setattr(layer, name, stored.to(self.device, copy=True))
        require_same_tensors(weights, self._model.state_dict())
        load_into(self._model, weights | group_of(snapshot, "raw"))
        if not self._settings.trains:
            return
        for name, average in self._average.tensors.items() if self._average else ():
            average.copy_(weights[name])
        self._optimizer.load(snapshot, attributes)
        self._skipped_in_a_row = attributes.get("skipped_in_a_row", 0)
        if self._scale is not None and "loss_scale" in attributes:
            self._scale = LossScale(attributes["loss_scale"], attributes["steps_at_loss_scale"])


def require_same_tensors(stored: Tensors, own: Tensors) -> None:
    def form(tensor: torch.Tensor | None) -> str:
        return "missing" if tensor is None else str(list(tensor.shape))

    for name in own | stored:
        if form(stored.get(name)) != form(own.get(name)):
            raise Refusal(
                f"{name} is {form(stored.get(name))} there, and {form(own.get(name))} in this model\n"
                "  leave the model and its library's version as they were, or start a new run from it with `weights`"
            )
