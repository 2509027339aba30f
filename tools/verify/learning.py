"""That the shipped graphs learn."""

import json
import time
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torchvision import models
from workshop import Workshop

BF16 = ["train.trainer.precision=bf16"] if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else []


def regression(shop: Workshop) -> None:
    scores = shop.train("mat_regression", [])[1]["metrics"]["val"]
    shop.at_most(
        f"demo:spots, the RMSE of {scores['rmse']:.3f} over that of the mean",
        scores["rmse"] / scores["rmse_of_mean"],
        0.2,
    )


def flowers(shop: Workshop) -> None:
    sets = [f"data={shop.data / 'flowers'}"]
    began = time.monotonic()
    run, summary = shop.train("finetune", sets, "--threads", "2")
    shop.at_most("finetune.toml on flowers, seconds", time.monotonic() - began, 300)
    shop.at_least("its top-1 at the end", summary["metrics"]["val"]["top1"], 0.8)

    file = run / "export.safetensors"
    shop.lines("export", run, "--out", file)
    with safe_open(file, "pt") as opened:
        classes = json.loads(opened.metadata()["classes"])
    network = models.resnet18(num_classes=len(classes)).eval()
    network.load_state_dict(load_file(file))
    ours = shop.predict(run, shop.data / "flowers" / "val")
    with torch.no_grad():
        theirs = torch.cat(
            [network(batch["image"]) for batch in shop.batches("builtin:finetune", sets, -(-len(ours) // 32), "val")]
        )
    scores, labels = theirs.softmax(1).max(1)
    shop.at_most(
        f"of {len(ours)} predictions, those that torchvision makes otherwise",
        sum(line["class"] != classes[label] for line, label in zip(ours, labels, strict=True)),
        0,
    )
    shop.at_most(
        "the largest difference of a score",
        float((torch.tensor([line["score"] for line in ours]) - scores).abs().max()),
        1e-4,
    )


def bccd(shop: Workshop) -> None:
    # Platelets are smaller than the paper's smallest prior.
    model = "{backbone='resnet18', priors={sizes=[16, 40, 80, 130, 190, 230, 256]}}"
    sets = [
        f"data={shop.data / 'bccd'}",
        "run.steps=600",
        "train.batcher.size=8",
        f"train.trainer.model={model}",
        *BF16,
    ]
    sets += ["train.trainer.weights=hf:timm/resnet18.a1_in1k", "train.trainer.optimizer.learning_rate=2e-3"]
    _, summary = shop.train("ssd_voc", sets)
    shop.at_least(
        f"SSD on pretrained resnet18, mAP@0.5 on bccd after {summary['seconds']:.0f} s",
        summary["metrics"]["val"]["map50"],
        0.88,
    )


def raccoon(shop: Workshop) -> None:
    """The graph that `init` writes, against SSD on a pretrained ResNet-18 for 600 steps of 8. Keep the machine idle."""
    graph = shop.new_folder() / "raccoon.toml"
    estimate = json.loads(shop.lines("init", shop.data / "raccoon", "--out", graph, "--json"))["seconds"]
    began = time.monotonic()
    summary = json.loads(shop.lines(graph, "--json", "--out", shop.new_folder()))
    seconds = time.monotonic() - began
    shop.at_least("init's graph on raccoon, mAP@0.5 at the end", summary["metrics"]["val"]["map50"], 0.9)
    error = max(estimate / seconds, seconds / estimate)
    shop.at_most(f"the factor between its {seconds:.0f} s and init's estimate of {estimate:.0f} s", error, 1.25)

    # The reference at ssd_voc's 256 pixels, without its start and its evaluations, so the bound is a strict one.
    sets = [f"data={shop.data / 'raccoon'}", "train.voc_reader.split=train", "train.voc_reader.holdout=0.2"]
    sets += ["val.voc_reader.enabled=false", "train.batcher.size=8", "train.trainer.model.backbone=resnet18"]
    sets += ["train.trainer.weights=hf:timm/resnet18.a1_in1k", "train.trainer.optimizer.learning_rate=3e-4"]
    short, long = (shop.train("ssd_voc", sets, "--stop-after", steps)[1]["seconds"] for steps in ("2", "23"))
    reference = 600 * (long - short) / 21  # an epoch
    shop.at_most(f"its time over the reference's {reference:.0f} s", seconds / reference, 1)


def overfit_eight(shop: Workshop, backbone: str, size: int, steps: int, batch: int, rate: float, *more: str) -> None:
    """From random weights, on photos of VOC."""
    folder, source = shop.new_folder(), shop.data / "voc100"
    for annotation in sorted((source / "Annotations").glob("*.xml"))[:8]:
        for file in (annotation, source / "JPEGImages" / f"{annotation.stem}.jpg"):
            (folder / file.name).symlink_to(file)
    sets = [
        f"data={folder}",
        f"size={size}",
        f"run.steps={steps}",
        f"train.batcher.size={batch}",
        f"train.trainer.model.backbone={backbone}",
    ]
    sets += [f"train.{name}.enabled=false" for name in ("color_jitter", "expand", "iou_crop", "flip")]
    sets += [f"{chain}.voc_reader.split=all" for chain in ("train", "val")]
    sets += [
        f"train.trainer.optimizer.learning_rate={rate}",
        "train.trainer.schedule.warmup=10 steps",
        "train.trainer.clip_norm=10",
        *BF16,
    ]
    _, summary = shop.train("ssd_voc", [*sets, *more])
    shop.at_least(
        f"{backbone} at {size} pixels, mAP@0.5 on its eight images after {summary['seconds']:.0f} s",
        summary["metrics"]["val"]["map50"],
        0.95,
    )


def overfit(shop: Workshop) -> None:
    for backbone in ("small", "resnet18", "resnet50", "squeezenet"):
        overfit_eight(shop, backbone, 128, 100, 8, 1e-3)


def overfit_vgg(shop: Workshop) -> None:
    overfit_eight(shop, "vgg16", 128, 300, 2, 2e-4)


def overfit_512(shop: Workshop) -> None:
    """The layers up to conv4_3 stay at random, which halves the time."""
    overfit_eight(shop, "vgg16", 512, 680, 1, 2e-4, "train.trainer.freeze=backbone.features")
