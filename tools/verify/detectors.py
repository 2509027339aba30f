"""SSD against torchvision's, on random weights and generated pictures."""

import json
from pathlib import Path

import torch
from full_ssd import detector, priors_of
from small_ssd import Tensor
from torchvision import io, models, ops
from workshop import Tensors, Workshop, distance, saved

CASES = (("vgg16", 300), ("vgg16", 512), ("resnet18", 300), ("resnet50", 300), ("squeezenet", 300))
AUGMENTERS = ("color_jitter", "expand", "iou_crop", "flip")
PLAIN = [
    "train.voc12.enabled=false",
    "train.voc07.split=all",
    "val.voc_reader.split=all",
    "train.trainer.schedule=constant",
]
PLAIN += [f"train.{name}.enabled=false" for name in AUGMENTERS]


def clear_box(priors: Tensor, size: int, half: int) -> list[int]:
    """In one half of the picture. No two priors tie for it, since rounding would then choose."""
    while True:
        x0, x1 = sorted((torch.randint(size // 2, (2,)) + half * size // 2).tolist())
        y0, y1 = sorted(torch.randint(size, (2,)).tolist())
        overlaps = ops.box_iou(torch.tensor([[x0, y0, x1, y1]], dtype=torch.float32), priors)[0]
        best = overlaps.topk(2).values
        if min(x1 - x0, y1 - y0) > 8 and best[0] - best[1] > 1e-4 and (overlaps - 0.5).abs().min() > 1e-4:
            return [x0, y0, x1, y1]


def write_pictures(folder: Path, priors: Tensor, size: int, count: int) -> None:
    for number in range(count):
        pixels = torch.nn.functional.interpolate(torch.rand(1, 3, 20, 20), size, mode="bilinear")[0]
        io.write_png((pixels * 200 + torch.rand_like(pixels) * 55).byte(), str(folder / f"{number}.png"))
        objects = ""
        for half, name in enumerate("ab"):
            x0, y0, x1, y1 = clear_box(priors, size, half)
            corners = f"<xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax>"
            objects += f"<object><name>{name}</name><bndbox>{corners}</bndbox></object>"
        (folder / f"{number}.xml").write_text(f"<annotation>{objects}</annotation>")


def losses_and_priors(shop: Workshop) -> None:
    for backbone, size in CASES:
        torch.manual_seed(0)
        name, folder, count = f"SSD{size} on {backbone}", shop.new_folder(), 2 if backbone == "vgg16" else 4
        network = detector(backbone, size, 2)
        for layer in network.modules():  # torchvision's start would let the signal fade
            if isinstance(layer, torch.nn.Conv2d) and backbone == "vgg16":
                torch.nn.init.kaiming_normal_(layer.weight)
        priors = priors_of(network, size)
        write_pictures(folder, priors, size, count)
        torch.save(network.state_dict(), folder / "weights.pth")
        sets = [*PLAIN, f"voc07={folder}", f"backbone={backbone}", f"size={size}", f"weights={folder / 'weights.pth'}"]
        sets += [f"train.batcher.size={count}", "train.trainer.optimizer={learning_rate=0, weight_decay=0}"]
        # These weights are random, so no normalisation is theirs; and the second file has only heads.
        sets += ["train.trainer.check_normalization=false", "train.trainer.min_loaded=0"]
        run, summary = shop.train("ssd300_voc", sets, "--stop-after", "1")
        shop.at_most(
            f"{name}, tensors that only one has",
            len(summary["pretrained"]["replaced"] + summary["pretrained"]["left_over"]),
            0,
        )

        batch = shop.batches("builtin:ssd300_voc", sets, 1)[0]
        losses = network(
            list(batch["image"]),
            [
                {"boxes": boxes, "labels": labels + 1}
                for boxes, labels in zip(batch["boxes"], batch["labels"], strict=True)
            ],
        )
        sum(losses.values()).backward()
        line = json.loads((run / "metrics.jsonl").read_text())
        gaps = [
            abs(line[ours] / losses[theirs].item() - 1)
            for ours, theirs in (("box_loss", "bbox_regression"), ("class_loss", "classification"))
        ]
        shop.at_most(f"{name}, the losses' relative difference", max(gaps), 1e-4)
        # After one step without decay, SGD's momentum is the gradient.
        gradients = {key.removesuffix("/momentum_buffer"): tensor for key, tensor in saved(run, "optimizer").items()}
        shop.at_most(
            f"{name}, the gradients'",
            distance(gradients, {key: weight.grad for key, weight in network.named_parameters()}),
            2e-2,
        )

        # With heads of zeros and no suppression, the detections of each class are the priors.
        torch.save(
            {key: tensor * 0 for key, tensor in network.state_dict().items() if key.startswith("head")},
            folder / "weights.pth",
        )
        run, _ = shop.train(
            "ssd300_voc", [*sets, "train.trainer.freeze=backbone", "train.batcher.size=1"], "--stop-after", "1"
        )
        found = shop.predict(
            run,
            folder / "0.png",
            "--min-score=0",
            sets=["train.trainer.model={nms_iou=1, max_candidates=100000, max_detections=100000}"],
        )[0]["detections"]
        ours = torch.tensor([entry["box"] for entry in found if entry["class"] == "a"])
        shop.at_most(
            f"{name}, {len(priors):,} priors' difference in pixels",
            float((ours - priors.clamp(0, size)).abs().max()),
            1e-3,
        )


def imports(shop: Workshop) -> None:
    """Classifiers' files as they are published, into the detector."""

    def loaded(backbone: str, tensors: Tensors, zipped: bool = True) -> Tensors:
        file = shop.new_folder() / "weights.pth"
        torch.save(tensors, file, _use_new_zipfile_serialization=zipped)
        sets = [
            f"backbone={backbone}",
            "size=64",
            f"weights={file}",
            "train.batcher.size=1",
            "train.trainer.optimizer.learning_rate=0",
            *([] if zipped else ["std=1"]),
        ]
        run, _ = shop.train("ssd300_voc", sets, "--stop-after", "1")
        file.unlink()
        return saved(run, "model")

    vgg = models.vgg16()
    fc6, fc7 = vgg.classifier[0].weight.detach(), vgg.classifier[3].weight.detach()
    reduced = {
        **vgg.features.state_dict(),
        "31.weight": fc6.view(4096, 512, 7, 7)[::4, :, ::3, ::3],
        "33.weight": fc7[::4, ::4, None, None],
    }
    places = {
        "features.0": "0",
        "features.21": "21",
        "extra.0.1": "24",
        "extra.0.5": "28",
        "extra.0.7.1": "31",
        "extra.0.7.3": "33",
    }
    expected = {f"backbone.{ours}.weight": reduced[f"{theirs}.weight"] for ours, theirs in places.items()}
    shop.at_most(
        "torchvision's VGG-16, the difference once loaded", distance(loaded("vgg16", vgg.state_dict()), expected), 0
    )
    shop.at_most(
        "the same as vgg16_reducedfc.pth has it", distance(loaded("vgg16", reduced, zipped=False), expected), 0
    )
    squeezenet = models.squeezenet1_1()
    expected = {f"backbone.features.{name}": tensor for name, tensor in squeezenet.features.state_dict().items()}
    shop.at_most("torchvision's SqueezeNet", distance(loaded("squeezenet", squeezenet.state_dict()), expected), 0)
