"""The models and optimizers of `pytorch_trainer`, in this process."""

import dataclasses
import json
import os
import re
import tempfile
import unittest
from pathlib import Path
from unittest import mock
from urllib.error import URLError

import torch
from flowrun import Refusal, StorageError
from flowrun.training.models import build_model
from flowrun.training.models.built import fetching
from flowrun.training.replica import Replica
from flowrun.training.settings import Request, Settings
from trainer_cases import slow

IMAGENET = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}


class ModelCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.addCleanup(torch.set_num_threads, torch.get_num_threads())

    def request(self, model, task="classification", image=(), **changes):
        fields = {"image": {"size": [64, 64], **dict(image)}, "targets": {"names": ["x"]}}
        plain = Request("train.trainer", model, {}, task, ["a", "b"], fields, 1, "random", None, 0.5, 0, {}, None, None)
        return dataclasses.replace(plain, cache=str(self.folder), **changes)

    def own(self, expression, methods="pass"):
        source = f"import torch\nfrom torch import nn\nclass Net(nn.Sequential):\n  {methods}\n"
        (self.folder / "net.py").write_text(f"{source}def build(classes): return {expression}")
        return f"{self.folder}/net.py:build"

    def replica(self, objective, **changes):
        rates = {name: (0.01, True) for name, _ in objective.model.named_parameters()}
        numerics = {
            "precision": "float32",
            "tf32": False,
            "tf32_matmul": False,
            "autotune": False,
            "deterministic": False,
        }
        settings = Settings(
            True,
            False,
            2,
            "adamw",
            {},
            0.01,
            rates,
            None,
            None,
            False,
            "local",
            1,
            0,
            **numerics,
            compile=False,
            channels_last=None,
        )
        return Replica(objective, dataclasses.replace(settings, **changes))

    def step(self, replica, batch, **attributes):
        return replica.train(batch, {"keys": ["one", "two"], **attributes}, 1, 1, 1.0, 0.5)[0]

    def batch(self, size=64):
        images = torch.randint(256, (2, 3, size, size), dtype=torch.uint8, generator=torch.Generator().manual_seed(1))
        return {"image": images, "labels": torch.tensor([0, 1])}

    def scenes(self):
        boxes = torch.tensor([[[8.0, 16, 40, 56], [0, 0, 0, 0]], [[0, 0, 0, 0], [0, 0, 0, 0]]])
        return {"image": self.batch()["image"], "boxes": boxes, "labels": torch.tensor([[1, -1], [-1, -1]])}


LINEAR = "Net(nn.Flatten(), nn.Linear(12, classes, bias=False))"


class Optimizers(ModelCase):
    def test_each_of_torch_optim_goes_on_from_its_saved_state_with_the_same_bits(self):
        names = [name for name, kind in vars(torch.optim).items() if isinstance(kind, type)]
        request = self.request(self.own(LINEAR, "normalization = (0.5, 0.5)"))
        for name in set(names) - {"Optimizer", "SparseAdam"}:
            with self.subTest(name):
                arguments = {"momentum": 0.9} if name == "SGD" else {"max_iter": 3} if name == "LBFGS" else {}
                whole, resumed = (
                    self.replica(build_model(request, {})[0], optimizer=name, optimizer_arguments=arguments)
                    for _ in "ab"
                )
                first = self.step(whole, self.batch(2))
                attributes, tensors = whole.save()
                resumed.load({key: it.clone() for key, it in tensors.items()}, json.loads(json.dumps(attributes)))
                for _ in range(2):
                    last = self.step(whole, self.batch(2))
                    self.assertEqual(self.step(resumed, self.batch(2))["loss"], last["loss"])
                self.assertLess(last["loss"], first["loss"])
                torch.testing.assert_close(resumed.save()[1], whole.save()[1], rtol=0, atol=0)

    def test_what_an_optimizer_lacks_is_refused_with_what_it_has(self):
        objective = build_model(self.request(self.own(LINEAR)), {})[0]
        with self.assertRaisesRegex(Refusal, "(?s)adamm.*rmsprop"):
            self.replica(objective, optimizer="adamm")
        with self.assertRaisesRegex(Refusal, "(?s)takes no `momentum`.*betas"):
            self.replica(objective, optimizer_arguments={"momentum": 0.9})

    def test_fp16_skips_a_step_that_overflows_and_lowers_its_scale(self):
        replica = self.replica(build_model(self.request(self.own(LINEAR)), {})[0], precision="fp16")
        before = replica.save()[1]["model/1.weight"].clone()
        white = self.batch(2) | {"image": torch.full((2, 3, 2, 2), 255)}  # so one of the two is wrong
        first, second = (self.step(replica, white) for _ in range(2))
        self.assertEqual((first["skipped"], first["loss_scale"], second["loss_scale"]), (True, 2**15, 2**14))
        self.assertTrue(before.equal(replica.save()[1]["model/1.weight"]))

    def test_the_norms_of_a_layer_are_those_of_its_weights_and_their_change(self):
        objective = build_model(self.request(self.own(LINEAR, "normalization = (0.5, 0.5)")), {})[0]
        weight = objective.model[1].weight
        before = weight.detach().clone()
        result = self.step(self.replica(objective), self.batch(2), norms=True)
        expected = {"weight": before.norm(), "gradient": result["gradient_norm"], "update": (weight - before).norm()}
        for kind, norm in expected.items():
            self.assertAlmostEqual(result["layers"]["1"][kind], float(torch.as_tensor(norm).detach()), places=5)


class Models(ModelCase):
    def test_any_batch_reaches_the_model_on_its_own_scale(self):
        model, levels = self.own(LINEAR, "normalization = ([0.1, 0.2, 0.3], 0.5)"), self.batch(2)["image"]
        expected = (levels / 255 - torch.tensor([0.1, 0.2, 0.3]).view(3, 1, 1)) / 0.5
        mean, std = torch.tensor([IMAGENET["mean"], IMAGENET["std"]]).view(2, 3, 1, 1)
        for image, given in (
            ({}, levels),
            ({}, levels.permute(0, 2, 3, 1)),
            ({"normalization": IMAGENET}, (levels - mean) / std),
        ):
            objective = build_model(self.request(model, image=image), {})[0]
            for channels_last in (False, True):
                objective.move(torch.device("cpu"), channels_last)
                torch.testing.assert_close(objective.prepared({"image": given})["image"], expected)

    def test_mixed_labels_are_smoothed_and_weighed_as_soft_ones(self):
        objective = build_model(self.request(self.own(LINEAR), label_smoothing=0.1), {})[0]
        batch = self.batch(2) | {"mixed_labels": torch.tensor([1, 1]), "mixed_share": torch.tensor([0.25, 0.5])}
        soft = torch.tensor([[0.75, 0.25], [0, 1]])
        expected = torch.nn.functional.cross_entropy(objective.model(batch["image"].float()), soft, label_smoothing=0.1)
        self.assertAlmostEqual(self.step(self.replica(objective), batch)["loss"] / expected.item(), 1, places=5)

    def test_one_target_is_never_broadcast(self):
        objective = build_model(self.request(self.own(LINEAR), "regression"), {})[0]
        batch = {"image": self.batch(2)["image"], "targets": torch.tensor([1.0, 500.0])}
        expected = (objective.model(batch["image"].float())[:, 0] - batch["targets"]).square().mean()
        self.assertAlmostEqual(self.step(self.replica(objective), batch)["loss"] / expected.item(), 1, places=5)

    def test_a_model_that_does_not_fit_is_refused(self):
        with self.assertRaisesRegex(Refusal, r"gives \[2, 5\], and the data needs \[2, 2\]"):
            self.step(
                self.replica(build_model(self.request(self.own(LINEAR.replace("classes", "5"))), {})[0]), self.batch(2)
            )
        for request, message in [
            (lambda: self.request(self.own(LINEAR), "detection"), "no method `loss` or `predictions`"),
            (lambda: self.request(self.own(LINEAR, "loss = nn.CrossEntropyLoss()")), "`loss` is a CrossEntropyLoss"),
            (lambda: self.request(self.own("3")), "returns a int"),
            (lambda: self.request("resnet18"), "expected timm:NAME"),
            (lambda: self.request("timm:resnet_18"), 'did you mean "resnet18"'),
            (lambda: self.request("torchvision:resnet18", "detection"), "not for this data's task"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(Refusal, message):
                build_model(request(), {})

    def test_a_loss_that_cannot_be_meant_is_refused(self):
        for loss, message in ("logits.sum().detach()", "no gradient"), ("logits.sum(), logits.norm()", "two terms"):
            objective = build_model(
                self.request(self.own(LINEAR, f"def loss(self, logits, batch): return {loss}")), {}
            )[0]
            with self.assertRaisesRegex(Refusal, message):
                self.step(self.replica(objective), self.batch(2))

    def test_a_librarys_model_from_a_file_has_its_normalisation_and_a_bare_one_is_warned_of(self):
        description = build_model(self.request(self.own("__import__('torchvision').models.squeezenet1_1()")), {})[1]
        self.assertEqual((description["stream"]["model_normalization"], description["warnings"]), (IMAGENET, []))
        self.assertIn("levels from 0 to 255", build_model(self.request(self.own(LINEAR)), {})[1]["warnings"][0])

    def test_a_buffer_that_a_step_makes_or_replaces_is_saved_and_kept_from_a_skipped_step(self):
        methods = """def __init__(self, *layers): super().__init__(*layers); self.register_buffer("sum", None)
  def forward(self, x): self.sum = x.sum() + (self.sum or 0); return super().forward(x)"""
        first, second = (build_model(self.request(self.own(LINEAR, methods)), {})[0] for _ in range(2))
        replica = self.replica(first, skip_non_finite=1)
        self.step(replica, self.batch(2))
        self.assertTrue(self.step(replica, self.batch(2) | {"image": torch.full((2, 3, 2, 2), torch.nan)})["skipped"])
        self.replica(second, optimizer_arguments={"amsgrad": True}).load(*replica.save()[::-1])
        self.assertEqual(second.model.sum, self.batch(2)["image"].sum())

    def test_weights_find_their_places_and_the_heads_rows_go_by_class(self):
        model = self.own("Net(nn.Conv2d(3, 3, 1), nn.Flatten(), nn.Linear(12, classes))")
        theirs = {
            "net.0.weight": torch.rand(3, 3, 1, 1),
            "net.0.bias": torch.rand(3),
            "net.2.weight": torch.rand(4, 12),
        }
        file = {
            "title": "f",
            "unread": [],
            "key": "",
            "normalization": None,
            "classes": 4,
            "rows_here": [1],
            "rows_there": [3],
        }
        request = self.request(model, start="file", weights=file)
        objective, description = build_model(request, theirs)
        self.assertTrue(objective.model[0].weight.equal(theirs["net.0.weight"]))
        self.assertTrue(objective.model[2].weight[1].equal(theirs["net.2.weight"][3]))
        self.assertEqual(description["random_parameters"], ["2.bias"])
        with self.assertRaisesRegex(Refusal, "sets only 0% of the backbone"):
            build_model(request, {"other.weight": torch.rand(5)})

    def test_a_vit_of_timm_is_built_for_the_graphs_size(self):
        objective, description = build_model(self.request("timm:test_vit"), {})
        self.assertEqual(description["stream"]["architecture"], {"img_size": [64, 64]})
        self.assertEqual(description["stream"]["model_normalization"]["std"], [127.5] * 3)
        self.assertEqual(self.replica(objective).evaluate(self.batch())[1]["logits"].shape, (2, 2))

    def test_the_models_of_the_guide_learn(self):
        guide = (Path(__file__).parents[2] / "docs/pytorch.md").read_text()
        sources = re.findall(r"^```python\n(.*?)^```", guide, re.MULTILINE | re.DOTALL)
        self.assertEqual(len(sources), 2)
        for source in sources:
            (self.folder / "net.py").write_text(source)
            replica = self.replica(build_model(self.request(f"{self.folder}/net.py:build"), {})[0])
            first, *_, last = (self.step(replica, self.batch()) for _ in range(20))
            self.assertLess(last["loss"], first["loss"])
        self.assertGreater(last["confidence"], 0.5)

    def detect(self, objective):
        replica = self.replica(objective)
        self.assertGreater(self.step(replica, self.scenes())["loss"], 0)
        found = replica.evaluate(self.scenes())[1]["detections"]
        self.assertEqual((found.shape[0], found.shape[2]), (2, 6))
        self.assertLessEqual(set(found[:, :, 5].flatten().tolist()), {-1, 0, 1})
        self.assertTrue((found[:, 1:, 4] <= found[:, :-1, 4]).all())

    @slow
    def test_torchvisions_models_have_the_pretrained_layers_and_a_new_head_without_a_download(self):
        stored = {"architecture": {"start": "file"}, "normalization": {"mean": [0] * 3, "std": [255] * 3}}
        for name in ("retinanet_resnet50_fpn", "fasterrcnn_mobilenet_v3_large_fpn", "fcos_resnet50_fpn"):
            with self.subTest(name):
                objective = build_model(self.request(f"torchvision:{name}", "detection", stored=stored), {})[0]
                self.assertRegex(str(objective.model), r"FrozenBatchNorm2d[(]\d+, eps=1e-05")
                self.detect(build_model(self.request(f"torchvision:{name}", "detection"), {})[0])
        self.detect(
            build_model(self.request("torchvision:ssdlite320_mobilenet_v3_large", "detection", stored=stored), {})[0]
        )
        for name in ("squeezenet1_1", "densenet121", "mnasnet0_5"):
            objective = build_model(self.request(f"torchvision:{name}", stored=stored), {})[0]
            self.assertEqual(self.replica(objective, averages=True).evaluate(self.batch())[1]["logits"].shape, (2, 2))

    def test_a_failure_of_the_network_is_no_refusal_unless_the_user_is_offline(self):
        for offline, expected in ("0", StorageError), ("1", Refusal):
            with (
                mock.patch.dict(os.environ, HF_HUB_OFFLINE=offline),
                self.assertRaisesRegex(expected, "no route"),
                fetching(self.request("torchvision:resnet18")),
            ):
                raise URLError("no route")

    @slow
    def test_models_of_transformers_load_from_a_folder_and_open_again_without_it(self):
        import transformers

        small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
        vit = transformers.ViTForImageClassification(transformers.ViTConfig(**small, image_size=32, num_labels=7))
        yolos = transformers.YolosForObjectDetection(transformers.YolosConfig(**small, image_size=[64, 64]))
        for task, model in ("classification", vit), ("detection", yolos):
            model.save_pretrained(self.folder / task)
            transformers.ViTImageProcessor(image_mean=[0.1, 0.2, 0.4]).save_pretrained(self.folder / task)
            objective, description = build_model(self.request(f"hf:{self.folder / task}", task, start="published"), {})
            stream = description["stream"]
            torch.testing.assert_close(stream["model_normalization"]["mean"], [25.5, 51.0, 102.0], atol=0.01, rtol=0)
            self.assertTrue(objective.model.vit.embeddings.cls_token.equal(model.vit.embeddings.cls_token))
            self.detect(objective) if task == "detection" else self.step(self.replica(objective), self.batch())
            stored = {"architecture": None, "normalization": stream["model_normalization"]}
            again = build_model(
                self.request("hf:gone/away", task, stored=stored, attachments=stream["attachments"]), {}
            )[0]
            again.model.load_state_dict(objective.model.state_dict())
