"""A model together with its loss and its predictions, for each way in which models are called."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from flowrun.errors import Refusal
from flowrun.training import losses
from flowrun.training.arrays import Tensors
from flowrun.training.batch_norm import batch_norms_of
from flowrun.training.losses import Terms
from flowrun.training.settings import Normalization, Request, Settings

LEVELS: Normalization = {"mean": [0, 0, 0], "std": [1, 1, 1]}
AUXILIARY_WEIGHT = 0.5  # of the loss of a segmenter's second head, as in torchvision's own training
RESULT_KEYS = {"loss", "learning_rate", "gradient_norm", "loss_scale", "skipped", "pending", "layers", "step", "epoch"}


def tally(terms: Terms) -> torch.Tensor:
    """A row of sum and count for each, made without waiting for the device."""
    like = terms["loss"][0].new_empty((), dtype=torch.float64)
    numbers = [number for pair in terms.values() for number in pair]
    rows = [it.detach().to(like).reshape(()) if torch.is_tensor(it) else torch.full_like(like, it) for it in numbers]
    return torch.stack(rows).view(-1, 2)


def padded_detections(found: list[Tensors], more: Sequence[str] = ()) -> Tensors:
    """`detections` of [samples, K, 6] from each image's `boxes`, `scores` and `labels`: the best first, and then rows
    of -1. What `more` names has its rows in the same order."""
    rows = [torch.cat([it["boxes"], it["scores"][:, None], it["labels"][:, None].float()], 1).float() for it in found]
    if torch.onnx.is_in_onnx_export():  # it takes one image, and orders its rows itself
        return {"detections": rows[0][None]}
    most = max(1, *map(len, rows))
    orders = [own[:, 4].argsort(descending=True, stable=True) for own in rows]

    def stacked(parts: list[torch.Tensor]) -> torch.Tensor:
        whole = rows[0].new_full((len(parts), most, *parts[0].shape[1:]), -1)
        for target, own, order in zip(whole, parts, orders, strict=True):
            target[: len(own)] = own[order]
        return whole

    return {"detections": stacked(rows)} | {name: stacked([it[name] for it in found]) for name in more}


class Objective(torch.nn.Module):  # type: ignore[misc]
    """What DDP wraps. `normalization` is what the model expects; without one it gets the images as they are."""

    def __init__(self, model: torch.nn.Module, request: Request, normalization: Normalization | None) -> None:
        super().__init__()
        self.model = model
        self.request = request
        self.gives_mean = False  # once it has been called
        self.detects: list[str] = []  # "masks" or "keypoints", if it gives those with its boxes
        self.prefers_channels_last = False
        self._layout = torch.contiguous_format
        self._still: list[torch.nn.Module] = []  # BatchNorm layers whose statistics stay as they are
        given = request.fields.get("image", {}).get("normalization") or LEVELS
        (mean, std), (own_mean, own_std) = (
            torch.tensor([it["mean"], it["std"]], dtype=torch.float64) for it in (given, normalization or given)
        )
        self.register_buffer("scale", (std / own_std).float().view(3, 1, 1))
        self.register_buffer("shift", ((mean - own_mean) / own_std).float().view(3, 1, 1))
        self.converts = bool((self.scale - 1).abs().max() > 1e-5 or self.shift.abs().max() > 1e-5)

    def freeze(self, settings: Settings) -> None:
        frozen = {id(it) for name, it in self.model.named_parameters() if name not in settings.rates}
        for parameter in self.model.parameters():
            parameter.requires_grad_(parameter.requires_grad and id(parameter) not in frozen)
        norms = batch_norms_of(self.model).values()
        self._still = [norm for norm in norms if settings.batch_norm == "frozen" or id(norm.weight) in frozen]

    def move(self, device: torch.device, channels_last: bool | None) -> None:
        self.to(device)
        if self.prefers_channels_last if channels_last is None else channels_last:
            self._layout = torch.channels_last
            for layer in self.model.modules():
                if isinstance(layer, torch.nn.Conv2d):
                    layer.to(memory_format=self._layout)

    def train(self, mode: bool = True) -> "Objective":
        super().train(mode)
        for norm in self._still:
            norm.eval()
        return self

    def compiled_part(self) -> torch.nn.Module:
        return self.model

    def prepared(self, batch: Tensors) -> Tensors:
        """With float32 images of [samples, 3, height, width], on the model's scale, and a float32 raster."""
        if "input" in batch and self.request.fields.get("input", {}).get("meaning") == "raster":
            batch = {**batch, "input": batch["input"].float().contiguous(memory_format=self._layout)}
        if (images := batch.get("image")) is None:
            return batch
        if images.shape[3] == 3 and (images.shape[1] != 3 or self.request.fields["image"].get("channels_last")):
            images = images.permute(0, 3, 1, 2)
        images = images.to(torch.float32, memory_format=self._layout).contiguous(memory_format=self._layout)
        if not self.converts:
            return {**batch, "image": images}
        scale, shift = self.scale, self.shift
        if self._layout == torch.channels_last:  # a CPU is slow to loop over three values, so they make up a row
            row = (1, 3, 1, images.shape[3])
            scale, shift = (it.expand(row).contiguous(memory_format=self._layout) for it in (scale, shift))
        return {**batch, "image": torch.addcmul(shift, images, scale)}

    @staticmethod
    def input_of(batch: Tensors) -> Any:
        return batch.get("image", batch.get("input", batch))

    def forward(self, batch: Tensors | None) -> Terms:
        """Without a batch, its loss only makes the replica take part in the exchange."""
        terms: Terms = {"loss": (0, 0)} if batch is None else self.terms(self.prepared(batch))
        total, count = terms["loss"]
        if not (torch.is_tensor(total) and total.requires_grad):
            trained = next(parameter for parameter in self.model.parameters() if parameter.requires_grad)
            terms["loss"] = (total + trained.flatten()[:0].sum(), count)
        return terms

    def predict(self, batch: Tensors, with_loss: bool) -> tuple[Tensors, Terms | None]:
        return self.outputs(self.prepared(batch), with_loss)

    def terms(self, batch: Tensors) -> Terms:
        raise NotImplementedError

    def outputs(self, batch: Tensors, with_loss: bool) -> tuple[Tensors, Terms | None]:
        raise NotImplementedError


class WatchedBatch(dict[str, torch.Tensor]):
    """It notes which fields a model's own loss takes."""

    def __init__(self, batch: Tensors) -> None:
        super().__init__(batch)
        self.taken: set[str] = set()

    def __getitem__(self, name: str) -> torch.Tensor:
        self.taken.add(name)
        if name not in self:
            raise Refusal(f'the model asks for the field "{name}"\n  the batch has: {", ".join(self)}')
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


class PlainObjective(Objective):
    """For a model that maps its input to outputs. It may have the methods `loss`, `metrics` and `predictions`."""

    def __init__(self, model: torch.nn.Module, request: Request, normalization: Normalization | None) -> None:
        super().__init__(model, request, normalization)
        self.scale_targets({"mean": [0], "std": [1]})
        self._own = {name for name in ("loss", "metrics", "predictions") if self._has_method(name)}
        needed = {"detection": {"loss", "predictions"}, None: {"loss"}}.get(request.task, set()) - self._own
        if needed:
            data = "boxes" if request.task else "neither labels nor targets"
            raise Refusal(
                f"the data has {data}, and {request.model} has no method `{'` or `'.join(sorted(needed))}`\n"
                f"  {'choose a detector, or ' * bool(request.task)}add what docs/pytorch.md shows"
            )
        if request.label_smoothing > 0 and (
            "loss" in self._own or request.task not in ("classification", "multilabel")
        ):
            raise Refusal(
                "`label_smoothing` is for the loss that flowrun gives a classifier\n"
                f"  remove it, or --set {request.node}.label_smoothing=0"
            )
        if request.task == "multilabel" and "mixed_labels" in request.fields:
            raise Refusal(
                "the graph mixes samples of one class each, and these have several labels\n  remove the mixing"
            )

    def scale_targets(self, scale: dict[str, list[float]]) -> None:
        """A regressor then learns how many `std` its targets lie from their `mean`."""
        self.register_buffer("target_mean", torch.tensor(scale["mean"], dtype=torch.float32))
        self.register_buffer("target_std", torch.tensor(scale["std"], dtype=torch.float32))

    def _has_method(self, name: str) -> bool:
        found = getattr(self.model, name, None)
        if found is None or inspect.ismethod(found):
            return found is not None
        raise Refusal(
            f"the model's `{name}` is a {type(found).__name__}\n"
            f"  give it another name, and call it from a method `{name}`"
        )

    def _call(self, batch: Tensors) -> Any:
        return self.model(self.input_of(batch))

    def _table(self, outputs: Any, samples: int) -> torch.Tensor:
        """The logits, or the values, checked so that nothing is broadcast."""
        outputs, wanted = getattr(outputs, "logits", outputs), (samples, self.request.outputs())
        shape = tuple(outputs.shape) if torch.is_tensor(outputs) else None
        if shape == wanted or (shape == (samples,) and wanted[1] == 1):
            return outputs.float().view(-1, wanted[1])
        found = f"a {type(outputs).__name__}" if shape is None else list(shape)
        raise Refusal(
            f"for {samples} samples the model gives {found}, and the data needs {list(wanted)}\n"
            f"  give its last layer {wanted[1]} outputs, or have a method `predictions` pick them"
        )

    def _maps(self, outputs: Any, batch: Tensors) -> torch.Tensor:
        """A segmenter's logits, at the size of its input."""
        outputs, given = getattr(outputs, "logits", outputs), self.input_of(batch).shape
        outputs, classes = outputs.get("out", outputs) if isinstance(outputs, dict) else outputs, self.request.outputs()
        if not torch.is_tensor(outputs) or outputs.ndim != 4 or outputs.shape[:2] != (given[0], classes):
            found = list(outputs.shape) if torch.is_tensor(outputs) else f"a {type(outputs).__name__}"
            raise Refusal(
                f"the model gives {found}, and the masks need [{given[0]}, {classes}, height, width]\n"
                f"  give its last layer {classes} channels, or have a method `predictions` pick them"
            )
        if outputs.shape[2:] == given[2:]:
            return outputs.float()
        return functional.interpolate(outputs.float(), given[2:], mode="bilinear")

    def _pair(self, name: str, given: Any, samples: int) -> tuple[Any, Any]:
        if isinstance(given, tuple) and len(given) == 2 and all(getattr(it, "ndim", 0) == 0 for it in given):
            return given[0], given[1]
        if torch.is_tensor(given) and given.shape == (samples,):
            return given.float().sum(), samples
        if isinstance(given, float | int) or getattr(given, "ndim", None) == 0:
            self.gives_mean = self.gives_mean or name == "loss"
            return (given.float() if torch.is_tensor(given) else given) * samples, samples
        found = list(given.shape) if torch.is_tensor(given) else f"a {type(given).__name__}"
        raise Refusal(f"the model's {name} is {found}\n  return a mean, a value for each sample, or a sum and a count")

    def _terms(self, outputs: Any, batch: Tensors) -> Terms:
        samples = len(next(iter(batch.values())))
        terms = (
            self._own_loss(outputs, batch, samples) if "loss" in self._own else self._task_loss(outputs, batch, samples)
        )
        with torch.no_grad():
            metrics = self.model.metrics(outputs, WatchedBatch(batch)) if "metrics" in self._own else {}
            for name in metrics.keys() & {*RESULT_KEYS, *terms}:
                raise Refusal(f'the model has a metric "{name}", as every step does\n  give it another name')
            return terms | {name: self._pair(name, given, samples) for name, given in metrics.items()}

    def _own_loss(self, outputs: Any, batch: Tensors, samples: int) -> Terms:
        watched = WatchedBatch(batch)
        pair = self._pair("loss", self.model.loss(outputs, watched), samples)
        if "mixed_labels" in batch and "labels" in watched.taken and {"mixed_labels", "mixed_share"} - watched.taken:
            raise Refusal(
                "the samples are mixed, and the model's loss takes only their `labels`, which are wrong alone\n  weigh "
                "each sample's loss for `labels` by 1 - `mixed_share`, and that for `mixed_labels` by `mixed_share`"
            )
        if getattr(pair[1], "requires_grad", False):
            raise Refusal("the model's loss is two terms\n  add them up; a pair stands for a sum and a count")
        is_constant = torch.is_grad_enabled() and not getattr(pair[0], "requires_grad", False)
        if is_constant and pair[0] != 0:  # which it may be for a batch without objects
            raise Refusal("the model's loss has no gradient\n  compute it without `item`, `detach` or NumPy")
        return {"loss": (torch.as_tensor(pair[0]), pair[1])}

    def _picked(self, outputs: Any) -> Any:
        return self.model.predictions(outputs) if "predictions" in self._own else outputs

    def _task_loss(self, outputs: Any, batch: Tensors, samples: int) -> Terms:
        if self.request.task == "segmentation":
            total, count = losses.of_pixels(self._maps(self._picked(outputs), batch), batch["mask"])["loss"]
            if self.training and isinstance(outputs, dict) and "aux" in outputs:
                second = losses.of_pixels(self._maps(outputs["aux"], batch), batch["mask"])["loss"][0]
                total = total + AUXILIARY_WEIGHT * second
            return {"loss": (total, count)}
        table, smoothing = self._table(self._picked(outputs), samples), self.request.label_smoothing * self.training
        if self.request.task == "multilabel":
            return losses.of_several_labels(table, batch["labels"], smoothing)
        if self.request.task == "regression":
            return losses.of_values(table - (batch["targets"].view(table.shape) - self.target_mean) / self.target_std)
        return losses.of_one_label(table, batch, smoothing)

    def terms(self, batch: Tensors) -> Terms:
        return self._terms(self._call(batch), batch)

    def outputs(self, batch: Tensors, with_loss: bool) -> tuple[Tensors, Terms | None]:
        outputs, task = self._call(batch), self.request.task
        found = self._picked(outputs)
        if task is None:
            named = {"output": found} if torch.is_tensor(found) else found if isinstance(found, dict) else {}
        elif task == "detection":
            named = padded_detections(found)
        elif task == "segmentation":
            named = {"logits": self._maps(found, batch)}
        else:
            table = self._table(found, next(iter(batch.values())).shape[0])
            is_values = task == "regression"
            named = {"values": table * self.target_std + self.target_mean} if is_values else {"logits": table}
        return named, self._terms(outputs, batch) if with_loss else None
