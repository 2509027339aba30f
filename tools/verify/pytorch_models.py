"""That `pytorch_trainer` computes what `trainer` does, and that each kind of model learns in it."""

import json
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import torch
from torchvision.ops import box_iou
from workshop import Workshop

OWN = """
from torch import nn

def build(classes):
    blocks = [(nn.Conv2d(width, 32, 3, 2), nn.GroupNorm(4, 32), nn.ReLU()) for width in (3, 32, 32)]
    return nn.Sequential(*sum(blocks, ()), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(128, classes))
"""

# torchvision's detectors start from a backbone of the hub, so that the check needs no other host.
BACKBONE = "weights='hf:timm/resnet50.a1_in1k', clip_norm=1, "
BACKBONE += "optimizer={learning_rate=2e-4, learning_rates={'backbone.body'=1e-5}}"
FEWER_REGIONS = "box_batch_size_per_image=32, rpn_post_nms_top_n_train=200, rpn_post_nms_top_n_test=100"

# The trainer's keys, the side of the images, and the steps.
MODELS = {
    "vit": ("model='timm:vit_tiny_patch16_224', weights='', optimizer={learning_rate=2e-4}", 64, 40),
    "own": ("model='OWN:build', optimizer={learning_rate=3e-3}", 64, 40),
    "retinanet": (f"model='torchvision:retinanet_resnet50_fpn', {BACKBONE}", 96, 50),
    "faster_rcnn": (f"model='torchvision:fasterrcnn_resnet50_fpn', {BACKBONE}, arguments={{{FEWER_REGIONS}}}", 96, 50),
    "detr": (
        "model='hf:facebook/detr-resnet-50', freeze=['model.backbone'], clip_norm=0.1, optimizer={learning_rate=1e-4}",
        160,
        50,
    ),
}
CLASSIFIERS = ("vit", "own")


def both_trainers(shop: Workshop) -> None:
    keys = [
        "stage='pytorch_trainer', model='timm:resnet18.a1_in1k', label_smoothing=0.1",
        "freeze=['conv1', 'bn1', 'layer1']",
        "optimizer={type='adamw', learning_rate=3e-4, learning_rates={fc=3e-3}}",
        "schedule={type='cosine', warmup='1 epoch'}",
    ]
    data, other = f"data={shop.data / 'flowers'}", f"train.trainer={{{', '.join(keys)}}}"
    result = json.loads(shop.attempt("parity", "builtin:finetune", "--json", f"--against={other}", sets=[data]).stdout)
    for kind in ("layer", "loss", "gradient", "update"):
        largest = result["largest"].get(kind) or result["first_difference"]
        shop.at_most(f"parity of resnet18 in both trainers, the {kind}", largest["difference"], largest["tolerance"])
    shop.at_least("the steps in which they agree", result["steps"] * result["same"], 3)
    ours, theirs = (shop.train("finetune", [data, *more])[1]["metrics"]["val"]["top1"] for more in ([], [other]))
    shop.at_most(f"the difference of their top-1 on flowers, {ours:.3f} and {theirs:.3f}", abs(ours - theirs), 0.03)


def few_photos(shop: Workshop, detects: bool) -> Path:
    folder = shop.new_folder()
    if detects:
        for annotation in sorted((shop.data / "raccoon/annotations").glob("*.xml"))[:4]:
            for file in (annotation, *(shop.data / "raccoon/images").glob(f"{annotation.stem}.*")):
                (folder / file.name).symlink_to(file)
        return folder
    for kind in sorted((shop.data / "flowers/train").iterdir()):
        (folder / kind.name).mkdir()
        for file in sorted(kind.iterdir())[:2]:
            (folder / kind.name / file.name).symlink_to(file)
    return folder


def overfit(shop: Workshop, name: str) -> None:
    (keys, size, steps), detects = MODELS[name], name not in CLASSIFIERS
    photos, run = few_photos(shop, detects), shop.new_folder() / "run"
    (run.parent / "net.py").write_text(OWN)
    reader = f"stage='{'voc' if detects else 'folder'}_reader', root='{photos}', split='all'"
    chain = f"{{{reader}}}, {{stage='decoder'}}, {{stage='resize', size={size}}}, "
    chain += "{stage='normalize'}, {stage='batcher', size=10}"
    trainer = f"stage='pytorch_trainer', {keys.replace('OWN', 'net.py')}, schedule={{type='cosine', warmup='5 steps'}}"
    (run.parent / "graph.toml").write_text(
        f"train = [{chain}, {{{trainer}}}, {{stage='checkpointer'}}]\n"
        f"val = [{chain}, {{stage='evaluator', every='{steps} steps'}}]\n[run]\nsteps = {steps}"
    )
    summary = json.loads(shop.lines(run.parent / "graph.toml", "--json", "--out", run))
    metric = "map50" if detects else "top1"
    shop.at_least(
        f"{name}, {metric} on its own photos after {summary['seconds']:.0f} s", summary["metrics"]["val"][metric], 0.95
    )
    lines = shop.predict(run, photos)
    right = [is_found(line, photos) if detects else line["class"] == Path(line["file"]).parent.name for line in lines]
    shop.at_least(f"the share of those {len(lines)} that `predict` gets right", sum(right) / len(right), 1)


def is_found(line: dict[str, Any], photos: Path) -> bool:
    """Whether the best box overlaps one of the photo's by half."""
    annotation = ElementTree.parse(photos / Path(line["file"]).with_suffix(".xml").name)
    truths = [
        [float(box.findtext(key, "")) for key in ("xmin", "ymin", "xmax", "ymax")] for box in annotation.iter("bndbox")
    ]
    best = torch.tensor([found["box"] for found in line["detections"][:1]]).view(-1, 4)
    return bool((box_iou(best, torch.tensor(truths)) >= 0.5).any())
