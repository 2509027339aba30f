"""The ways in which torchvision's detectors and segmenters are called."""

import sys
from typing import Any

import torch

from flowrun.errors import Refusal
from flowrun.training.arrays import Tensors
from flowrun.training.batch_norm import batch_norms_of
from flowrun.training.losses import Terms
from flowrun.training.objectives import Objective, PlainObjective, padded_detections
from flowrun.training.settings import Normalization, Request, Settings


def is_detector(model: torch.nn.Module) -> bool:
    own = sys.modules.get("torchvision.models.detection")
    kinds = () if own is None else (own.FasterRCNN, own.RetinaNet, own.FCOS, own.ssd.SSD)
    return isinstance(model, kinds)


def pooled_norms_of(model: torch.nn.Module) -> list[torch.nn.Module]:
    """DeepLab's BatchNorm after its average over the whole image."""
    own = sys.modules.get("torchvision.models.segmentation.deeplabv3")
    pools = [layer for layer in model.modules() if own is not None and isinstance(layer, own.ASPPPooling)]
    return [norm for pool in pools for norm in batch_norms_of(pool).values()]


def classes_of(model: Any) -> int | None:
    """With the background. None for a head of the user's own."""
    if hasattr(model, "roi_heads"):
        return getattr(getattr(model.roi_heads.box_predictor, "cls_score", None), "out_features", None)
    head = getattr(model.head, "classification_head", None)
    return getattr(head, "num_classes", getattr(head, "num_columns", None))


def require_field(name: str, request: Request) -> dict[str, Any]:
    """`masks` or `keypoints`, as the readers' keys are called too."""
    if name not in request.fields:
        raise Refusal(
            f"{request.model} learns {name}, and the data has none\n"
            f"  give each reader `{name} = true`, or take a plain detector, such as torchvision:fasterrcnn_resnet50_fpn"
        )
    return request.fields[name]


def keypoints_of(request: Request) -> int:
    if not (names := require_field("keypoints", request).get("names")):
        raise Refusal("the reader does not name its keypoints\n  have it give the field `keypoints` its `names`")
    return len(names)


def keep_masks_small(_layer: Any, _given: Any, output: Any) -> None:
    """What is called `masks` would be enlarged to the whole image, for each of a hundred detections."""
    for found in output[0]:
        found["detection_masks"] = found.pop("masks")[:, 0]


def make_contiguous(_layer: Any, _given: Any, output: torch.Tensor) -> torch.Tensor:
    """The loss of keypoints takes a view of their maps, which fails with channels last."""
    return output.contiguous()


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
        heads: Any = getattr(model, "roi_heads", None)
        if getattr(heads, "mask_predictor", None) is not None:
            require_field("masks", request)
            heads.register_forward_hook(keep_masks_small)
            self.detects.append("masks")
        if getattr(heads, "keypoint_predictor", None) is not None:
            wanted = keypoints_of(request)
            if (count := getattr(heads.keypoint_predictor, "out_channels", wanted)) != wanted:
                raise Refusal(
                    f"the detector has {count} keypoints, and the data has {wanted}\n"
                    f"  build it with num_keypoints={wanted}"
                )
            heads.keypoint_predictor.register_forward_hook(make_contiguous)
            self.detects.append("keypoints")

    def compiled_part(self) -> torch.nn.Module:
        """The rest has other shapes in every step."""
        return self.model.backbone

    def terms(self, batch: Tensors) -> Terms:
        is_target = batch["labels"] >= 0
        if "crowd" in batch and batch["crowd"].shape == is_target.shape:
            is_target &= batch["crowd"] == 0
        rows = {name: batch[name] for name in ("boxes", *self.detects)} | {"labels": batch["labels"] + 1}
        targets = [{name: own[row][real] for name, own in rows.items()} for row, real in enumerate(is_target)]
        losses = self.model(list(self.input_of(batch)), targets)
        count = len(targets)
        figures = {name: (loss.detach() * count, count) for name, loss in losses.items()}
        return {"loss": (sum(losses.values()) * count, count), **figures}

    def outputs(self, batch: Tensors, with_loss: bool) -> tuple[Tensors, Terms | None]:
        """They give no loss outside of training."""
        found = []
        for own in self.model(list(self.input_of(batch))):
            real = own["labels"] > 0
            if "keypoints" in own:
                scores = own["keypoints_scores"][:, :, None]
                own["detection_keypoints"] = torch.cat([own["keypoints"][:, :, :2], scores], 2)
            found.append({name: rows[real] for name, rows in own.items()} | {"labels": own["labels"][real] - 1})
        return padded_detections(found, [f"detection_{name}" for name in self.detects]), None


class DeepLab(PlainObjective):
    """A lone sample has no statistics after the pooling, so it takes the running ones there."""

    def freeze(self, settings: Settings) -> None:
        super().freeze(settings)
        is_shared = settings.batch_norm == "sync" and settings.group is not None
        self._pooled = [] if is_shared else [it for it in pooled_norms_of(self.model) if it not in self._still]

    def terms(self, batch: Tensors) -> Terms:
        for norm in self._pooled:
            norm.train(self.training and len(self.input_of(batch)) > 1)
        return super().terms(batch)
