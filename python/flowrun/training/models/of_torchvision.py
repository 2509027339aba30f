"""torchvision:NAME"""

import contextlib
from typing import Any
from unittest import mock

import torch

from flowrun.errors import Refusal
from flowrun.training.models.built import Built, fetching, import_library, is_offline, normalization_of, require_known
from flowrun.training.models.torchvision_calls import keypoints_of, require_field
from flowrun.training.settings import Normalization, Request

# A model's layers that have a row for each class or keypoint lie in these.
HEADS = (
    "roi_heads.box_predictor",
    "roi_heads.mask_predictor",
    "roi_heads.keypoint_predictor",
    "head.classification_head",
    "classifier",
    "aux_classifier",
)


def normalization_of_model(model: torch.nn.Module) -> Normalization | None:
    """All its classifiers and segmenters have ImageNet's."""
    is_own = type(model).__module__.startswith("torchvision.models.")
    return normalization_of([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]) if is_own else None


def require_fitting(name: str, models: Any, request: Request) -> None:
    require_known(name, models.list_models(), "torchvision")
    family, example = {
        "detection": (models.detection, "retinanet_resnet50_fpn"),
        "segmentation": (models.segmentation, "deeplabv3_resnet50"),
    }.get(request.task or "", (models, "resnet50"))
    if name not in models.list_models(family) or request.task is None:
        raise Refusal(f"{name} is not for this data's task, {request.task}\n  take one such as torchvision:{example}")
    if request.channels() != 3 or (request.task == "detection" and "image" not in request.fields):
        other = "timm:resnet50, or " * (family is models)
        raise Refusal(
            f"{name} takes RGB images, and the data is a raster of {request.channels()} channel"
            f"{'s' * (request.channels() != 1)}\n  take {other}a model of your own, as docs/pytorch.md shows"
        )


def build(name: str, request: Request) -> Built:
    models = import_library("torchvision").models
    require_fitting(name, models, request)
    detects, segments = request.task == "detection", request.task == "segmentation"
    arguments = dict(request.arguments)
    outputs = request.outputs() + detects  # a detector's class 0 is the background
    fresh: dict[str, Any] = {"weights_backbone": None} if detects or segments else {}
    if segments:
        fresh["aux_loss"] = arguments.pop("aux_loss", not name.startswith("lraspp"))
    if name.startswith("maskrcnn"):
        require_field("masks", request)
    if name.startswith("keypointrcnn"):
        fresh["num_keypoints"] = keypoints_of(request)

    def without_weights() -> Any:
        return models.get_model(name, weights=None, num_classes=outputs, **fresh, **arguments)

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
                if is_offline():
                    refusal = OSError("its weights are not in torchvision's cache, and HF_HUB_OFFLINE is set")
                    patches.enter_context(mock.patch.object(torch.hub, "download_url_to_file", side_effect=refusal))
                model = models.get_model(name, weights=weights, **arguments)
            new = take_heads(model, without_weights()) if detects or segments else renew_last_layer(model, outputs)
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


def take_heads(model: torch.nn.Module, fresh: torch.nn.Module) -> list[str]:
    """Their layers keep their weights, except those that have a row for each class or keypoint."""
    layers, new = dict(fresh.named_modules()), []
    for place in filter(layers.__contains__, HEADS):
        old = model.get_submodule(place).state_dict()
        for name, tensor in layers[place].state_dict().items():
            if name in old and old[name].shape == tensor.shape:
                tensor.copy_(old[name])
            else:
                new.append(f"{place}.{name}")
        model.set_submodule(place, layers[place])
    if hasattr(model, "aux_classifier"):  # the published weights always come with one
        model.aux_classifier = fresh.aux_classifier
    return new
