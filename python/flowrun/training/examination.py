"""Before a run starts: whether its optimizer fits, and what makes its result depend on how a batch is cut."""

import copy
import random
from typing import Any

import numpy
import torch

from flowrun.training.arrays import Tensors
from flowrun.training.batch_norm import batch_norms_of
from flowrun.training.objectives import Objective
from flowrun.training.optimizers import Optimizer
from flowrun.training.settings import Request, Settings


def generated_batch(request: Request) -> Tensors:
    """Two samples, with the fields that a task knows."""
    fields, batch = request.fields, {}
    width, height = request.size() or (224, 224)
    if "image" in fields:
        batch["image"] = torch.rand(2, 3, height, width)
    if "input" in fields:
        batch["input"] = torch.rand(2, *(side or width for side in fields["input"].get("shape", [])))
    if request.task == "detection":
        batch["boxes"] = torch.tensor([[[0, 0, width / 2, height / 2]]] * 2)
        if "masks" in fields:
            batch["masks"] = torch.ones(2, 1, height, width, dtype=torch.uint8)
        if "keypoints" in fields:
            batch["keypoints"] = torch.ones(2, 1, len(fields["keypoints"].get("names", [])), 3)
    if request.task == "regression":
        batch["targets"] = torch.zeros(2, request.outputs())
    elif request.task == "segmentation":
        batch["mask"] = torch.zeros(2, height, width, dtype=torch.int16)
    elif request.task is not None:
        batch["labels"] = torch.zeros((2,) if request.task == "classification" else (2, 1), dtype=torch.long)
    if "mixed_labels" in fields:
        batch.update(mixed_labels=torch.zeros(2, dtype=torch.long), mixed_share=torch.zeros(2))
    return batch


def generators() -> Any:
    return torch.get_rng_state().tolist(), random.getstate(), numpy.random.get_state()[2]


def causes_in_a_step(objective: Objective) -> list[str]:
    batch = generated_batch(objective.request)
    before = generators()
    try:
        objective = copy.deepcopy(objective)  # a first pass may initialise the model from its data
        with torch.no_grad():
            objective(batch)
    except Exception:  # it may need other fields; a real fault shows in the first step
        return ["dropout, or a loss that is a mean, if the model has those"]
    causes = ["the model draws random numbers, as dropout does"] * (generators() != before)
    if objective.gives_mean:
        causes.append("its loss is a mean, which is exact only if that is over the samples")
    return causes


def examine(objective: Objective, settings: Settings, replicas: int) -> list[str]:
    """Returns warnings."""
    objective.freeze(settings)
    objective.train()
    Optimizer({name: it for name, it in objective.model.named_parameters() if it.requires_grad}, settings)
    cuts = ["the number of replicas"] * (replicas > 1) + ["`accumulate`"] * (settings.accumulate > 1)
    if not cuts:
        return []
    causes = causes_in_a_step(objective)
    if any(norm.training for norm in batch_norms_of(objective.model).values()):
        if settings.accumulate > 1:
            causes.append("BatchNorm takes its statistics from one part of a batch")
        elif settings.batch_norm == "local":
            causes.append('BatchNorm takes its statistics from one replica, unless batch_norm = "sync"')
    return ["\n  ".join([f"the result depends on {' and on '.join(cuts)}:", *causes])] if causes else []
