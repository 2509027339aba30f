"""`pytorch_trainer` on masks, keypoints, several labels, numbers and rasters, in this process."""

import dataclasses
import math

import torch
from export_cases import session_of
from flowrun import Refusal
from flowrun.training.models import build_model
from flowrun.training.onnx_export import export_onnx
from torch.nn import functional
from trainer_cases import slow
from trainer_models_test import LINEAR, ModelCase

STORED = {"architecture": {"start": "file"}, "normalization": {"mean": [0] * 3, "std": [255] * 3}}
SCALED = "normalization = (0.5, 0.5)"
PARTS = {"masks": {"meaning": "mask"}, "keypoints": {"meaning": "keypoints", "names": ["left", "right", "top"]}}
COARSE = "Net(nn.Conv2d(3, classes, 2, 2))"
RCNN = """
import torchvision.models.detection as own
from torch import nn
from torchvision.ops import MultiScaleRoIAlign

def build(classes, kind, keypoints=3):
    backbone = nn.Conv2d(3, 4, 16, 16)
    backbone.out_channels = 4
    pool = MultiScaleRoIAlign(["0"], 2, 1)
    keys = {"min_size": 128, "box_roi_pool": pool, "box_head": nn.Flatten(), "rpn_post_nms_top_n_test": 4}
    keys["box_predictor"] = own.faster_rcnn.FastRCNNPredictor(16, classes + 1)
    keys["rpn_anchor_generator"] = own.anchor_utils.AnchorGenerator(((64,),), ((1.0,),))
    if kind == "masks":
        predictor = own.mask_rcnn.MaskRCNNPredictor(4, 4, classes + 1)
        return own.MaskRCNN(backbone, mask_roi_pool=pool, mask_head=nn.ReLU(), mask_predictor=predictor, **keys)
    if kind == "keypoints":
        keys["keypoint_predictor"] = own.keypoint_rcnn.KeypointRCNNPredictor(4, keypoints)
        return own.KeypointRCNN(backbone, keypoint_roi_pool=pool, keypoint_head=nn.Conv2d(4, 4, 3, 1, 1), **keys)
    return own.FasterRCNN(backbone, **keys)
"""


class TaskCase(ModelCase):
    def having(self, request, **fields):
        return dataclasses.replace(request, fields={k: it for k, it in (request.fields | fields).items() if it})

    def mapped(self, size):
        mask = torch.randint(-1, 2, (2, size, size), dtype=torch.int16, generator=torch.Generator().manual_seed(1))
        mask[1, 1:] = -1
        return {"image": self.batch(size)["image"], "mask": mask}

    def exported(self, objective, size):
        """The outputs of ONNX Runtime by name, and the model's own."""
        images = torch.rand(3, 3, size, size) * 255
        own = export_onnx(objective, {"image": images}, {"onnx_input": "image", "onnx_file": self.folder / "m.onnx"})
        session = session_of(self.folder / "m.onnx")
        (self.folder / "m.onnx").unlink()
        outputs = zip(session.get_outputs(), session.run(None, {"image": images.numpy()}), strict=True)
        return {output.name: torch.from_numpy(values) for output, values in outputs}, own


class Segmenters(TaskCase):
    def test_the_loss_is_the_mean_over_all_labelled_pixels_however_the_batch_is_cut(self):
        request, batch = self.request(self.own(COARSE, SCALED), "segmentation"), self.mapped(4)
        for parts in [2], [1, 1]:
            objective = build_model(request, {})[0]
            logits = functional.interpolate(objective.model(batch["image"] / 127.5 - 1), 4, mode="bilinear")
            expected = functional.cross_entropy(logits, batch["mask"].long(), ignore_index=-1)
            norm = torch.cat([it.flatten() for it in torch.autograd.grad(expected, objective.parameters())]).norm()
            replica = self.replica(objective, accumulate=len(parts))
            torch.testing.assert_close(replica.evaluate(batch)[1]["logits"], logits)
            result = self.step(replica, batch, parts=parts)
            self.assertAlmostEqual(result["loss"], expected.item(), places=5)
            self.assertAlmostEqual(result["gradient_norm"], norm.item(), places=5)
        self.assertEqual(self.step(replica, batch | {"mask": torch.full_like(batch["mask"], -1)})["loss"], 0)

    def test_an_auxiliary_head_counts_half_and_only_in_training(self):
        methods = 'def forward(self, x): return dict.fromkeys(["out", "aux"], 0 * super().forward(x))'
        replica = self.replica(build_model(self.request(self.own(COARSE, methods), "segmentation"), {})[0])
        figures = replica.evaluate(self.mapped(4))[0]
        self.assertAlmostEqual(figures["loss_sum"] / figures["loss_count"], math.log(2), places=5)
        self.assertAlmostEqual(self.step(replica, self.mapped(4))["loss"], 1.5 * math.log(2), places=5)

    def test_a_model_without_maps_is_refused(self):
        with self.assertRaisesRegex(Refusal, r"gives \[2, 2\], and the masks need \[2, 2, height, width\]"):
            self.step(self.replica(build_model(self.request(self.own(LINEAR), "segmentation"), {})[0]), self.mapped(2))
        for model, message in ("torchvision:resnet18", "deeplabv3_resnet50"), ("timm:resnet18", "for masks"):
            with self.assertRaisesRegex(Refusal, message):
                build_model(self.request(model, "segmentation"), {})

    @slow
    def test_torchvisions_get_new_heads_take_a_lone_sample_and_export(self):
        for name, arguments, has_second_head in [
            ("deeplabv3_mobilenet_v3_large", {}, True),
            ("deeplabv3_mobilenet_v3_large", {"aux_loss": False}, False),
            ("lraspp_mobilenet_v3_large", {}, False),
        ]:
            request = self.request(f"torchvision:{name}", "segmentation", stored=STORED, arguments=arguments)
            objective = build_model(request, {})[0]
            self.assertEqual(getattr(objective.model, "aux_classifier", None) is not None, has_second_head)
            self.assertGreater(
                self.step(self.replica(objective, accumulate=2), self.mapped(64), parts=[1, 1])["loss"], 0
            )
            if not arguments:
                found, own = self.exported(objective, 64)
                self.assertEqual(own["logits"].shape, (3, 2, 64, 64))
                torch.testing.assert_close(found["logits"], own["logits"], atol=1e-4, rtol=1e-3)


class Tables(TaskCase):
    def test_several_labels_have_binary_cross_entropy_summed_over_the_classes(self):
        request = self.request(self.own(LINEAR, SCALED), "multilabel", label_smoothing=0.2)
        objective = build_model(request, {})[0]
        images = self.batch(2)["image"]
        chances = objective.model(images / 127.5 - 1).sigmoid()
        replica = self.replica(objective)
        for labels, present in ([[1, 0], [1, -1]], [[True, True], [False, True]]), ([[], []], False):
            figures = replica.evaluate({"image": images, "labels": torch.tensor(labels, dtype=torch.long)})[0]
            expected = -torch.where(torch.tensor(present), chances, 1 - chances).log().sum()
            self.assertAlmostEqual(figures["loss_sum"], expected.item(), places=5)
            self.assertEqual(figures["loss_count"], 2)
        smoothed = functional.binary_cross_entropy(chances, torch.tensor([[0.9, 0.1], [0.1, 0.9]]), reduction="sum")
        result = self.step(replica, {"image": images, "labels": torch.tensor([[0], [1]])})
        self.assertAlmostEqual(result["loss"], smoothed.item() / 2, places=5)
        with self.assertRaisesRegex(Refusal, "mixes samples"):
            build_model(self.having(request, mixed_labels={"meaning": "labels"}), {})
        found, own = self.exported(objective, 2)
        torch.testing.assert_close(found["scores"], own["logits"].sigmoid())

    def test_a_librarys_regressor_learns_deviations_and_gives_the_targets_units(self):
        scale = {"mean": [2000.0], "std": [10.0]}
        request = self.request("timm:test_resnet", "regression", {"decoded_by": "train.decoder"})
        objective, description = build_model(self.having(request, targets={"names": ["year"], **scale}), {})
        batch = {"image": self.batch(32)["image"], "targets": torch.tensor([[1990.0], [2030.0]])}
        figures, outputs = self.replica(objective).evaluate(batch)
        self.assertLess((outputs["values"] - 2000).abs().max(), 50)
        errors = (outputs["values"] - batch["targets"]) / 10
        self.assertAlmostEqual(figures["loss_sum"], errors.square().sum().item(), places=3)
        stream = description["stream"]
        stored = {"architecture": stream["architecture"], "normalization": stream["model_normalization"]}
        again = build_model(dataclasses.replace(request, stored=stored), {})[0]
        torch.testing.assert_close(self.replica(again).evaluate(batch)[1], outputs)

    def test_a_raster_of_any_type_reaches_timm_as_floats_and_torchvision_refuses_it(self):
        raster = {"image": None, "input": {"meaning": "raster", "shape": [5, 32, 48], "dtype": "uint16"}}
        objective, description = build_model(self.having(self.request("timm:test_vit"), **raster), {})
        self.assertEqual(description["stream"]["architecture"], {"in_chans": 5, "img_size": [32, 48]})
        self.assertIn("add `normalize`", description["warnings"][0])
        batch = {"input": torch.full((2, 5, 32, 48), 40_000).to(torch.uint16), "labels": torch.tensor([0, 1])}
        self.assertEqual(objective.prepared(batch)["input"].max(), 40_000)
        self.assertGreater(self.step(self.replica(objective), batch)["loss"], 0)
        with self.assertRaisesRegex(Refusal, "(?s)raster of 5 channels.*timm:"):
            build_model(self.having(self.request("torchvision:resnet18"), **raster), {})


class Instances(TaskCase):
    def rcnn(self, kind, parts=PARTS, **arguments):
        (self.folder / "rcnn.py").write_text(RCNN)
        request = self.request(f"{self.folder}/rcnn.py:build", "detection", arguments={"kind": kind, **arguments})
        return build_model(self.having(request, **parts), {})

    def scenes(self):
        masks, keypoints = torch.zeros(2, 2, 64, 64, dtype=torch.uint8), torch.zeros(2, 2, 3, 3)
        masks[0, 0, 20:50, 10:30], keypoints[0, 0, :2] = 1, torch.tensor([[10, 20, 2], [30, 50, 1]])
        return super().scenes() | {"masks": masks, "keypoints": keypoints}

    def test_the_model_decides_the_task_and_gives_a_small_row_for_each_detection(self):
        for kind, figure, shape in ("masks", "loss_mask", (4, 4)), ("keypoints", "loss_keypoint", (3, 3)):
            objective, description = self.rcnn(kind)
            self.assertEqual((description["stream"]["task"], description["stream"]["detects"]), ("instances", [kind]))
            replica = self.replica(objective)
            self.assertGreater(self.step(replica, self.scenes())[figure], 0)
            outputs = replica.evaluate(self.scenes())[1]
            self.assertEqual(outputs[f"detection_{kind}"].shape, (*outputs["detections"].shape[:2], *shape))
            with self.assertRaisesRegex(Refusal, f"(?s){kind} with its boxes does not export.*safetensors"):
                self.exported(objective, 64)
        real = outputs["detections"][:, :, 5] >= 0
        boxes, points = outputs["detections"][real][:, None], outputs["detection_keypoints"][real][:, :, :2]
        self.assertTrue(real.any() and (points >= boxes[:, :, :2]).all() and (points <= boxes[:, :, 2:4] + 1).all())
        self.assertEqual(self.rcnn("boxes")[1]["stream"]["task"], "detection")

    def test_masks_and_keypoints_train_with_channels_last(self):
        twice = {name: rows[[0, 0]] for name, rows in self.scenes().items()}  # one object would fit either layout
        for kind, figure in ("masks", "loss_mask"), ("keypoints", "loss_keypoint"):
            self.assertGreater(self.step(self.replica(self.rcnn(kind)[0], channels_last=True), twice)[figure], 0)

    def test_a_crowd_is_no_target(self):
        batch = self.scenes() | {"crowd": torch.ones(2, 2, dtype=torch.uint8)}
        result = self.step(self.replica(self.rcnn("masks")[0]), batch)
        self.assertEqual((result["loss_mask"], result["loss_box_reg"]), (0, 0))

    def test_data_that_does_not_fit_is_refused_with_the_key(self):
        for kind, name in ("masks", "maskrcnn_resnet50_fpn"), ("keypoints", "keypointrcnn_resnet50_fpn"):
            with self.assertRaisesRegex(Refusal, f"`{kind} = true`"):
                self.rcnn(kind, parts={})
            with self.assertRaisesRegex(Refusal, f"`{kind} = true`"):
                build_model(self.request(f"torchvision:{name}", "detection"), {})
        with self.assertRaisesRegex(Refusal, "num_keypoints=3"):
            self.rcnn("keypoints", keypoints=17)

    @slow
    def test_the_published_models_get_heads_for_the_data(self):
        for name, layer, outputs in [
            ("maskrcnn_resnet50_fpn_v2", "mask_predictor.mask_fcn_logits", 2 + 1),
            ("keypointrcnn_resnet50_fpn", "keypoint_predictor.kps_score_lowres", 3),
        ]:
            request = self.having(self.request(f"torchvision:{name}", "detection", stored=STORED), **PARTS)
            self.assertEqual(build_model(request, {})[0].model.roi_heads.get_submodule(layer).out_channels, outputs)
