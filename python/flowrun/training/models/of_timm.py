"""timm:NAME"""

from typing import Any

from flowrun.errors import Refusal
from flowrun.training.models.built import Built, fetching, head_of, import_library, normalization_of, require_known
from flowrun.training.settings import Normalization, Request


def normalization_of_model(model: Any) -> Normalization | None:
    known = getattr(model, "pretrained_cfg", None) or {}
    return normalization_of(known["mean"], known["std"]) if len(known.get("mean", ())) == 3 else None


def build(name: str, request: Request) -> Built:
    if request.task not in ("classification", "multilabel", "regression"):
        raise Refusal(
            "timm's models give classes or numbers for a whole image, and this data has other targets\n"
            "  for boxes, take torchvision:retinanet_resnet50_fpn or hf:facebook/detr-resnet-50; for masks, "
            "torchvision:deeplabv3_resnet50"
        )
    timm = import_library("timm")
    fitted: dict[str, Any] = {}
    if request.channels() != 3 and "in_chans" not in request.arguments:
        fitted["in_chans"] = request.channels()
    if ":" not in name:  # or else it is a place, such as hf-hub:OWNER/NAME
        require_known(name.partition(".")[0], timm.list_models(), "timm")
        with fetching(request):
            known = timm.models.get_pretrained_cfg(name)
        size = request.size() if "image" in request.fields or "img_size" not in request.arguments else None
        if known and known.fixed_input_size and size and size[::-1] != list(known.input_size[1:]):
            fitted["img_size"] = size[::-1]
    fitted = request.architecture(fitted)
    fitted.pop("targets", None)  # their scale is not timm's to know
    arguments = {key: tuple(it) if isinstance(it, list) else it for key, it in (fitted | request.arguments).items()}
    if request.stored is not None:
        arguments.pop("checkpoint_path", None)
    with fetching(request):
        model = timm.create_model(name, pretrained=request.downloads(), num_classes=request.outputs(), **arguments)
    return Built(model, architecture=fitted).start_with(request, head_of(model))
