"""torchvision:NAME, and the way in which its detectors are called."""

import contextlib
import sys
from typing import Any
from unittest import mock

import torch

from flowrun.errors import Refusal
from flowrun.training.arrays import Tensors
from flowrun.training.models.built import Built, fetching, import_library, normalization_of, require_known
from flowrun.training.objectives import Objective, Terms, padded_detections
from flowrun.training.settings import Normalization, Request


def is_detector(model: torch.nn.Module) -> bool:
    own = sys.modules.get("torchvision.models.detection")
    kinds = () if own is None else (own.FasterRCNN, own.RetinaNet, own.FCOS, own.ssd.SSD)
    return isinstance(model, kinds)


def normalization_of_model(model: torch.nn.Module) -> Normalization | None:
    """All its classifiers have ImageNet's."""
    is_own = type(model).__module__.startswith("torchvision.models.")
    return normalization_of([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]) if is_own else None


def build(name: str, request: Request) -> Built:
    models = import_library("torchvision").models
    require_known(name, models.list_models(), "torchvision")
    detects = request.task == "detection"
    fitting = models.list_models(models.detection if detects else models, exclude=["maskrcnn*", "keypointrcnn*"])
    if name not in fitting or request.task is None:
        example = "retinanet_resnet50_fpn" if detects else "resnet50"
        raise Refusal(f"{name} is not for this data's task, {request.task}\n  take one such as torchvision:{example}")
    arguments = dict(request.arguments)
    outputs = request.outputs() + detects  # a detector's class 0 is the background

    def without_weights() -> Any:
        backbone = {"weights_backbone": None} if detects else {}
        return models.get_model(name, weights=None, num_classes=outputs, **backbone, **arguments)

    # With weights a builder makes other layers, such as frozen BatchNorm. So it is told of them even if they come from
    # a checkpoint, and is only kept from fetching them.
    architecture = request.architecture({"start": request.start})
    with fetching(request):
        weights = models.get_model_weights(name)[arguments.pop("weights", "DEFAULT")]
        if architecture["start"] == "random":
            model, new = without_weights(), []
        else:
            with contextlib.ExitStack() as patches:
                if not request.downloads():
                    patches.enter_context(mock.patch.object(type(weights), "get_state_dict", return_value={}))
                    patches.enter_context(mock.patch.object(torch.nn.Module, "load_state_dict"))
                model = models.get_model(name, weights=weights, **arguments)
            new = take_head(model, without_weights()) if detects else renew_last_layer(model, outputs)
    for layer in model.modules() if architecture["start"] == "file" else ():
        if getattr(layer, "eps", None) == 0:  # as some published weights need it; others have variances of 0
            layer.eps = 1e-5
    built = Built(model, architecture=architecture)
    if not detects:
        built.normalization = normalization_of(weights.transforms().mean, weights.transforms().std)
    elif model.transform.fixed_size is None and not arguments.keys() & {"min_size", "max_size"}:
        model.transform.resize = lambda image, target=None: (image, target)  # the graph decides the size
    return built.start_with(request, new)


def renew_last_layer(model: torch.nn.Module, outputs: int) -> list[str]:
    name, old = [named for named in model.named_modules() if isinstance(named[1], torch.nn.Linear | torch.nn.Conv2d)][
        -1
    ]
    is_linear = isinstance(old, torch.nn.Linear)
    new = torch.nn.Linear(old.in_features, outputs) if is_linear else torch.nn.Conv2d(old.in_channels, outputs, 1)
    model.set_submodule(name, new)
    return [f"{name}.weight", f"{name}.bias"]


def take_head(model: torch.nn.Module, fresh: torch.nn.Module) -> list[str]:
    """Its layers keep their weights, except those that have a row for each class."""
    place = "roi_heads.box_predictor" if hasattr(model, "roi_heads") else "head.classification_head"
    old, head = model.get_submodule(place).state_dict(), fresh.get_submodule(place)
    new = []
    for name, tensor in head.state_dict().items():
        if name in old and old[name].shape == tensor.shape:
            tensor.copy_(old[name])
        else:
            new.append(f"{place}.{name}")
    model.set_submodule(place, head)
    return new


def classes_of(model: Any) -> int | None:
    """With the background. None for a head of the user's own."""
    if hasattr(model, "roi_heads"):
        return getattr(getattr(model.roi_heads.box_predictor, "cls_score", None), "out_features", None)
    head = getattr(model.head, "classification_head", None)
    return getattr(head, "num_classes", getattr(head, "num_columns", None))


class Detector(Objective):
    def __init__(self, model: torch.nn.Module, request: Request, normalization: Normalization | None) -> None:
        super().__init__(model, request, normalization)
        self.gives_mean = True
        if request.task != "detection":
            raise Refusal(f"{request.model} is a detector, and the data has no boxes\n  choose a classifier")
        if (classes := classes_of(model)) not in (None, request.outputs() + 1):
            raise Refusal(
                f"the detector has {classes} classes, and the data has {request.outputs()}\n"
                "  torchvision counts the background too, so build it with num_classes=classes + 1"
            )

    def compiled_part(self) -> torch.nn.Module:
        """The rest has other shapes in every step."""
        return self.model.backbone

    def terms(self, batch: Tensors) -> Terms:
        objects = zip(batch["boxes"], batch["labels"], batch["labels"] >= 0, strict=True)
        targets = [{"boxes": boxes[real], "labels": labels[real] + 1} for boxes, labels, real in objects]
        losses = self.model(list(batch["image"]), targets)
        count = len(targets)
        figures = {name: (loss.detach() * count, count) for name, loss in losses.items()}
        return {"loss": (sum(losses.values()) * count, count), **figures}

    def outputs(self, batch: Tensors, with_loss: bool) -> tuple[Tensors, Terms | None]:
        """They give no loss outside of training."""
        found = []
        for own in self.model(list(batch["image"])):
            real = own["labels"] > 0
            found.append(
                {"boxes": own["boxes"][real], "scores": own["scores"][real], "labels": own["labels"][real] - 1}
            )
        return {"detections": padded_detections(found)}, None
