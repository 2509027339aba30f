"""Builds the model that `model` names, with its first weights."""

from typing import Any

import torch

from flowrun.errors import Refusal
from flowrun.stages.seeding import Seeds
from flowrun.training.arrays import Tensors, description_of
from flowrun.training.models import of_timm, of_torchvision, of_transformers, of_user, torchvision_calls
from flowrun.training.models.built import Built, normalization_of
from flowrun.training.models.weights import load_weights
from flowrun.training.objectives import Objective, PlainObjective
from flowrun.training.settings import Normalization, Request

LIBRARIES = {"timm": of_timm.build, "torchvision": of_torchvision.build, "hf": of_transformers.build}


def expected_normalization(built: Built, request: Request) -> Normalization | None:
    if request.stored is not None:
        return request.stored["normalization"]  # type: ignore[no-any-return]
    if "image" not in request.fields:
        return None
    stated = getattr(built.model, "normalization", None)
    if isinstance(stated, tuple | list) and len(stated) == 2:
        return normalization_of(*stated)
    if stated is not None and not callable(stated):  # or else it is a layer
        raise Refusal(f"the model's `normalization` is {stated!r}\n  give (mean, std) as in torchvision, or rename it")
    if torchvision_calls.is_detector(built.model):  # it takes 0 to 1, and normalises that itself
        return normalization_of(0, 1)
    libraries = (of_timm, of_torchvision, of_transformers)
    own = built.normalization or next(filter(None, (it.normalization_of_model(built.model) for it in libraries)), None)
    return ((request.weights or {}).get("normalization") or own) if own else None


def objective_for(built: Built, request: Request, normalization: Normalization | None) -> Objective:
    """It goes by the model's class, so a user's file may return a library's model."""
    if torchvision_calls.is_detector(built.model):
        return torchvision_calls.Detector(built.model, request, normalization)
    if request.task == "segmentation" and torchvision_calls.pooled_norms_of(built.model):
        return torchvision_calls.DeepLab(built.model, request, normalization)
    if of_transformers.is_model(built.model):
        kind = of_transformers.Detector if request.task == "detection" else of_transformers.Classifier
        return kind(built.model, request, normalization)
    return PlainObjective(built.model, request, normalization)


def target_scale(request: Request) -> dict[str, list[float]] | None:
    """For a library's model on decoded pictures. Its new head would take long to reach a price or a year."""
    if request.stored is not None:
        return request.architecture({}).get("targets")
    targets = request.fields["targets"]
    is_decoded = any(field.get("decoded_by") for field in request.fields.values())
    if not (is_decoded and len(targets.get("mean", ())) == len(targets.get("std", ())) == request.outputs()):
        return None
    return {"mean": targets["mean"], "std": [std or 1 for std in targets["std"]]}


def build_model(request: Request, weights: Tensors) -> tuple[Objective, dict[str, Any]]:
    Seeds().use(request.key)
    library, _, name = request.model.partition(":")
    built = LIBRARIES[library](name, request) if library in LIBRARIES else of_user.build(request)
    for key, tensor in built.model.state_dict(keep_vars=True).items():
        if torch.nn.parameter.is_lazy(tensor):
            raise Refusal(f"the model's {key} has no shape yet\n  call the model once before you return it")
        description_of(f"the model's {key}", tensor)
    if request.weights is not None:
        load_weights(built, weights, request)
    normalization = expected_normalization(built, request)
    objective = objective_for(built, request, normalization)
    objective.prefers_channels_last = library in LIBRARIES
    if library in LIBRARIES and request.task == "regression" and (scale := target_scale(request)):
        objective.scale_targets(scale)
        built.architecture["targets"] = scale
    if objective.converts and normalization is not None and request.stored is None:
        mean, std = (", ".join(f"{level:.5g}" for level in normalization[key]) for key in ("mean", "std"))
        built.notes.append(f"images are converted to the model's own mean [{mean}] and std [{std}]")
    image = request.fields.get("image")
    if image is not None and not (normalization or image.get("normalization") or request.stored):
        built.warnings.append(
            "the model gets levels from 0 to 255, since neither it nor the graph states a normalisation\n"
            "  add `normalize` to each chain, or give the model a `normalization`; (0, 1 / 255) keeps the levels"
        )
    raster = request.fields.get("input", {})
    if library in LIBRARIES and image is None and not (raster.get("mean") or request.stored):
        built.warnings.append(
            "the model gets the raster's values as they are, and is made for some around 0\n"
            "  add `normalize` to each chain"
        )
    stream = {
        "task": "instances" if objective.detects else request.task,
        "detects": objective.detects,
        "architecture": built.architecture,
        "model_normalization": normalization,
        "sources": {"model": request.model, "weights": request.start, **built.sources},
        "attachments": built.attachments,
        "programs": dict.fromkeys(built.programs, True),
        "pretrained": built.pretrained,
    }
    return objective, {
        "notes": built.notes,
        "warnings": built.warnings,
        "stream": {key: value for key, value in stream.items() if value},
        "parameters": [key for key, _ in built.model.named_parameters()],
        "random_parameters": built.random_parameters,
    }
