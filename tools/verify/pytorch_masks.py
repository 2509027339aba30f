"""That torchvision's models of masks and keypoints overfit a few generated pictures in `pytorch_trainer`."""

import json
from pathlib import Path
from typing import Any

import numpy
from coco import figures_of_pycocotools
from PIL import Image, ImageDraw
from pytorch_models import BACKBONE
from workshop import Workshop

WIDTH, HEIGHT = 120, 90  # which the model gets at another size, and with padding
TRIANGLES = [
    [(15, 10), (95, 30), (30, 80)],
    [(100, 75), (35, 70), (90, 12)],
]
REGIONS = "box_batch_size_per_image=16, box_positive_fraction=0.125, "
REGIONS += "rpn_post_nms_top_n_train=100, rpn_post_nms_top_n_test=50"
FCN = "weights='hf:timm/resnet50.a1_in1k', freeze=['backbone'], optimizer={learning_rate=1e-3}"
RCNN = f"{BACKBONE}, freeze=['backbone.body'], arguments={{{REGIONS}, box_detections_per_img=3}}"

# The trainer's keys, the reader's, the steps, and the metric with its least value.
MODELS = {
    "mask_rcnn": (f"model='torchvision:maskrcnn_resnet50_fpn', {RCNN}", "masks=true", 40, "mask_ap", 0.6),
    "keypoint_rcnn": (
        f"model='torchvision:keypointrcnn_resnet50_fpn', {RCNN}",
        "keypoints=true",
        80,
        "keypoint_ap",
        0.6,
    ),
    "fcn": (f"model='torchvision:fcn_resnet50', {FCN}", "", 25, "miou", 0.85),
}


def draw_triangles(folder: Path) -> None:
    """With their masks, and COCO's annotations, whose keypoints are the corners."""
    names = ["red", "green", "blue"]
    coco: dict[str, Any] = {"images": [], "annotations": []}
    coco["categories"] = [{"id": 1, "name": "triangle", "keypoints": names}]
    for kind in "images", "masks":
        (folder / kind).mkdir()
    for number, corners in enumerate(TRIANGLES, 1):
        picture, mask = Image.new("RGB", (WIDTH, HEIGHT), "gray"), Image.new("L", (WIDTH, HEIGHT))
        ImageDraw.Draw(picture).polygon(corners, "yellow")
        ImageDraw.Draw(mask).polygon(corners, 1)
        for corner, name in zip(corners, names, strict=True):
            ImageDraw.Draw(picture).circle(corner, 4, name)
        picture.save(folder / f"images/{number}.png")
        mask.save(folder / f"masks/{number}.png")
        points = numpy.array(corners)
        coco["images"].append({"id": number, "file_name": f"{number}.png", "width": WIDTH, "height": HEIGHT})
        coco["annotations"].append(
            {"id": number, "image_id": number, "category_id": 1, "iscrowd": 0, "area": int(numpy.sum(mask))}
            | {"bbox": [*points.min(0).tolist(), *numpy.ptp(points, 0).tolist()], "num_keypoints": 3}
            | {"segmentation": [points.flatten().tolist()], "keypoints": [it for at in corners for it in (*at, 2)]}
        )
    (folder / "objects.json").write_text(json.dumps(coco))


def overfit(shop: Workshop, name: str) -> None:
    keys, wanted, steps, metric, least = MODELS[name]
    folder, run = shop.new_folder(), shop.new_folder() / "run"
    draw_triangles(folder)
    reader = f"stage='mask_reader', root='{folder}', split='all'"
    if wanted:
        reader = f"stage='coco_reader', root='{folder}', annotations='{folder}/objects.json', {wanted}"
    chain = f"{{{reader}}}, {{stage='decoder'}}, {{stage='letterbox', size=64}}, {{stage='batcher', size=2}}"
    trainer = f"stage='pytorch_trainer', {keys}, schedule={{type='cosine', warmup='5 steps'}}"
    (run.parent / "graph.toml").write_text(
        f"train = [{chain}, {{{trainer}}}, {{stage='checkpointer'}}]\n"
        f"val = [{chain}, {{stage='evaluator', every='{steps} steps'}}]\n[run]\nsteps = {steps}"
    )
    summary = json.loads(shop.lines(run.parent / "graph.toml", "--json", "--out", run))
    reached = summary["metrics"]["val"][metric]
    shop.at_least(f"{name}, {metric} on its own pictures after {summary['seconds']:.0f} s", reached, least)
    if wanted:
        check_predictions(shop, run, folder, reached)


def check_predictions(shop: Workshop, run: Path, folder: Path, reached: float) -> None:
    lines = shop.predict(run, folder / "images", "--min-score=0", "--out", shop.new_folder())
    if "keypoints" in lines[0]["detections"][0]:
        best = [[(it["x"], it["y"]) for it in line["detections"][0]["keypoints"]] for line in lines]
        gap = numpy.linalg.norm(numpy.subtract(best, TRIANGLES), axis=2).max()
        shop.at_most("the most pixels between a keypoint of `predict` and its corner", gap, 5)
        return
    results = [
        {"image_id": int(Path(line["file"]).stem), "category_id": 1, "score": it["score"], "segmentation": it["mask"]}
        for line in lines
        for it in line["detections"]
    ]
    theirs = figures_of_pycocotools(folder / "objects.json", results, "segm")[0]
    shop.at_most("the difference to pycocotools' AP of the masks of `predict`", abs(theirs - reached), 1e-6)
