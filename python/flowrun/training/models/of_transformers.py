"""hf:OWNER/NAME, and the way in which the models of transformers are called."""

import contextlib
import inspect
import json
import sys
import zlib
from pathlib import Path
from typing import Any

import numpy
import torch

from flowrun.errors import Refusal
from flowrun.training.arrays import Tensors, bytes_of
from flowrun.training.losses import Terms
from flowrun.training.models.built import Built, cache_of, digest_of, fetching, import_library, keep, listed
from flowrun.training.objectives import Objective, PlainObjective
from flowrun.training.settings import Normalization, Request

CONFIG = "config.json"  # a run keeps it, so that it opens without the hub
MOST_DETECTIONS = 100


def is_model(model: torch.nn.Module) -> bool:
    own = sys.modules.get("transformers.modeling_utils")
    return own is not None and isinstance(model, own.PreTrainedModel)


def without_code(config: Any) -> Any:
    """Less the keys that could make transformers fetch and run a program."""
    if not isinstance(config, dict):
        return config
    names_code = ("auto_map", "implementation", "remote_code", "kernel_config", "use_kernels", "quantization")
    return {key: without_code(item) for key, item in config.items() if not any(word in key for word in names_code)}


def measured_normalization(processor: Any, name: str) -> Normalization:
    """Processors spell it in several ways, so it is found from what they make of plain colours."""

    def result_for(color: Any) -> Any:
        image = numpy.full((64, 64, 3), color, numpy.uint8)
        pixels = processor(images=image, return_tensors="pt")["pixel_values"][0].double().numpy()
        return pixels[:, pixels.shape[1] // 2, pixels.shape[2] // 2]

    black, white, color = result_for(0), result_for(255), numpy.array([40, 130, 220])
    std = 255 / (white - black)
    mean = -black * std
    if not numpy.allclose(result_for(color) * std + mean, color, atol=1):
        raise Refusal(f"{name} wants other channels than red, green and blue\n  wrap it in a file of your own")
    return {"mean": mean.round(3).tolist(), "std": std.round(3).tolist()}


def normalization_of_model(model: Any) -> Normalization | None:
    """For one that a user's file has loaded. Its place may have no processor."""
    if is_model(model) and model.name_or_path:
        with contextlib.suppress(OSError, ValueError):
            return normalization_at(model.name_or_path)
    return None


def normalization_at(name: str) -> Normalization:
    processor = import_library("transformers").AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    return measured_normalization(processor, name)


def config_for(transformers: Any, name: str, request: Request) -> Any:
    if CONFIG in request.attachments:
        stored = without_code(json.loads(Path(request.attachments[CONFIG]).read_text()))
        return transformers.AutoConfig.for_model(**stored)
    if request.stored is not None:
        raise Refusal(f"the run lacks its {CONFIG}\n  copy the run again, since it is damaged")
    published, _ = transformers.PretrainedConfig.get_config_dict(name)
    if "model_type" not in published:
        raise Refusal(f"{name} has no {CONFIG} of transformers\n  check its name; a model of timm is timm:NAME")
    config = transformers.AutoConfig.for_model(**without_code(published))
    names = request.fields["targets"]["names"] if request.task == "regression" else request.classes
    config.id2label, config.label2id = dict(enumerate(names)), {label: number for number, label in enumerate(names)}
    for key, value in request.arguments.items():
        if not hasattr(config, key):
            raise Refusal(f"the configuration of {name} has no `{key}`\n  `arguments` takes the keys of its {CONFIG}")
        setattr(config, key, value)
    return config


def build(name: str, request: Request) -> Built:
    if request.task in (None, "segmentation") or "image" not in request.fields:
        raise Refusal("hf: takes classifiers and detectors of RGB images\n  build another model in a file of your own")
    transformers = import_library("transformers")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    detects = request.task == "detection"
    kind = transformers.AutoModelForObjectDetection if detects else transformers.AutoModelForImageClassification
    new: set[str] = set()
    with fetching(request):
        config = config_for(transformers, name, request)
        text = config.to_json_string(use_diff=False).encode()
        if request.downloads():
            options = {"ignore_mismatched_sizes": True, "output_loading_info": True, "trust_remote_code": False}
            model, loaded = kind.from_pretrained(name, config=config, **options)
            new = {
                *loaded["missing_keys"],
                *(key if isinstance(key, str) else key[0] for key in loaded["mismatched_keys"]),
            }
        else:
            model = kind.from_config(config, trust_remote_code=False)
        built = Built(model.float())
        if request.stored is not None:
            return built
        built.normalization = normalization_at(name)
    stored = request.attachments.get(CONFIG)
    built.attachments[CONFIG] = Path(stored or keep(cache_of(request) / "attachments" / digest_of(text), text))
    parameters = dict(model.named_parameters())
    if request.downloads():
        kept = [parameter for key, parameter in parameters.items() if key not in new]
        if sum(it.numel() for it in kept) < request.min_loaded * sum(it.numel() for it in parameters.values()):
            raise Refusal(
                f"{name} has few of the weights of a {type(model).__name__}{listed('; it lacks', sorted(new))}\n"
                f"  take another; --set {request.node}.min_loaded=0 starts the rest at random"
            )
        built.sources["weights"] = f"{sum(zlib.crc32(bytes_of(parameter)) for parameter in kept):x}"
    return built.start_with(request, [key for key in parameters if key in new])


class Classifier(PlainObjective):
    def _has_method(self, name: str) -> bool:
        return inspect.ismethod(getattr(self.model, name, None))

    def _call(self, batch: Tensors) -> Any:
        """A ViT takes other sizes than its own only if it is told to."""
        images, own = self.input_of(batch), getattr(self.model.config, "image_size", None)
        differs = isinstance(own, int) and images.shape[2:] != (own, own)
        if differs and "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters:
            return self.model(pixel_values=images, interpolate_pos_encoding=True)
        return self.model(pixel_values=images)


class Detector(Objective):
    """For DETR and its kin, whose boxes are centres and sizes, as shares of the image."""

    def _call(self, batch: Tensors, with_loss: bool) -> tuple[Any, Terms | None]:
        images = batch["image"]
        if not with_loss:
            return self.model(pixel_values=images), None
        corners = batch["boxes"].unflatten(2, (2, 2)) / images.new_tensor([images.shape[3], images.shape[2]])
        shares = torch.cat([corners.mean(2), corners[:, :, 1] - corners[:, :, 0]], 2)
        objects = zip(shares, batch["labels"], batch["labels"] >= 0, strict=True)
        targets = [{"boxes": boxes[real], "class_labels": labels[real]} for boxes, labels, real in objects]
        count, self.gives_mean = len(targets), True
        try:
            outputs = self.model(pixel_values=images, labels=targets)
        except ValueError:  # its matcher refuses outputs that are not finite, and the step must be seen to fail
            outputs = self.model(pixel_values=images)
            total = outputs.logits.sum() + outputs.pred_boxes.sum()
            if total.isfinite():
                raise
            return outputs, {"loss": (total, count)}
        return outputs, {"loss": (outputs.loss * count, count)}

    def terms(self, batch: Tensors) -> Terms:
        return self._call(batch, with_loss=True)[1] or {}

    def outputs(self, batch: Tensors, with_loss: bool) -> tuple[Tensors, Terms | None]:
        outputs, terms = self._call(batch, with_loss)
        logits, shares, classes = outputs.logits.float(), outputs.pred_boxes.float(), self.request.outputs()
        if logits.shape[2] > classes:  # the last stands for no object, and each query gives one box
            scores, labels = logits.softmax(2)[:, :, :classes].max(2)
            scores, queries = scores.topk(min(MOST_DETECTIONS, int(logits.shape[1])))
            labels = labels.gather(1, queries)
        else:
            scores, places = logits.sigmoid().flatten(1).topk(min(MOST_DETECTIONS, int(logits.shape[1]) * classes))
            queries, labels = places // classes, places % classes
        centres, sizes = shares.gather(1, queries[:, :, None].expand(-1, -1, 4)).split(2, 2)
        height, width = batch["image"].shape[2:]
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], 2) * shares.new_tensor([width, height] * 2)
        return {"detections": torch.cat([boxes, scores[:, :, None], labels[:, :, None].float()], 2)}, terms
