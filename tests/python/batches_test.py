import json
import os
from pathlib import Path

import flowrun
import torch
from cases import LoaderCase, keys_of

SMALL = {"size": 48, "train.voc_reader.split": "val"}


class Batches(LoaderCase):
    def test_two_epochs_are_those_of_dump_although_all_are_held(self):
        loader = flowrun.Loader("builtin:ssd_voc", set=SMALL, convert=torch.from_dlpack)
        self.assertEqual((len(loader), loader.classes), (4, ["circle", "square", "triangle"]))
        batches = [*loader, *loader]
        self.assertEqual(loader.epoch, 2)
        loader.close()
        self.assert_same(batches, self.dump("builtin:ssd_voc", 8, "--set=size=48", "--set=train.voc_reader.split=val"))

    def test_validation_of_text_is_that_of_dump(self):
        batches = list(flowrun.Loader("builtin:nmt_lstm", "val", convert=torch.from_dlpack))
        self.assertIn("reference", batches[0])
        self.assert_same(batches, self.dump("builtin:nmt_lstm", len(batches), "--chain=val"))

    def test_tensors_share_memory_which_is_reused_only_once_it_is_free(self):
        loader = flowrun.Loader("builtin:ssd_voc", set=SMALL)
        image = next(iter(loader))["image"]
        self.assertEqual((image.shape, image.dtype), ((16, 3, 48, 48), "float32"))
        corner = torch.from_dlpack(image)[0, 0, :2]
        torch.from_dlpack(image).fill_(7)
        address = corner.data_ptr()
        del image
        addresses = [torch.from_dlpack(batch["image"]).data_ptr() for _ in range(10) for batch in loader]
        self.assertNotIn(address, addresses)
        self.assertLess(len(set(addresses)), 15)
        self.assertTrue((corner == 7).all())

    def test_numpy_takes_a_tensor_and_copies_only_on_request(self):
        script = self.script("""
            import flowrun, numpy
            image = next(iter(flowrun.Loader("builtin:ssd_voc", set={"size": 16})))["image"]
            view, copy = numpy.asarray(image), numpy.array(image)
            print(view.shape, view.dtype, [numpy.shares_memory(it, numpy.from_dlpack(image)) for it in (view, copy)])
        """)
        with_numpy = Path(os.environ["FLOWRUN_ENV"]) / "bin/python"
        self.assertEqual(self.python(script, interpreter=with_numpy), "(16, 3, 16, 16) float32 [True, False]\n")

    def test_images_come_in_the_batchers_type_and_layout(self):
        plain = {**SMALL, "train.resize": {"stage": "resize", "width": 48, "height": 32}}
        plain = {**plain, "train.normalize.enabled": False}
        expected = torch.from_dlpack(next(iter(flowrun.Loader("builtin:ssd_voc", set=plain)))["image"])
        for dtype, levels in {"float32": 0, "float16": 0.07, "bfloat16": 0.51, "uint8": 0.51}.items():
            changes = {**plain, "train.batcher.dtype": dtype, "train.batcher.channels_last": True}
            image = next(iter(flowrun.Loader("builtin:ssd_voc", set=changes)))["image"]
            self.assertEqual((image.shape, image.dtype), ((16, 32, 48, 3), dtype))
            found = torch.from_dlpack(image)
            self.assertEqual(found.dtype, getattr(torch, dtype))
            self.assertLessEqual((found.permute(0, 3, 1, 2).float() - expected).abs().max().item(), levels)

    def test_dump_keeps_bfloat16_which_numpy_is_told_not_to_take(self):
        changes = {**SMALL, "train.batcher.dtype": "bfloat16"}
        batch = next(iter(flowrun.Loader("builtin:ssd_voc", set=changes)))
        (dumped,) = self.dump("builtin:ssd_voc", 1, *(f"--set={path}={value}" for path, value in changes.items()))
        self.assertEqual(dumped["image"].dtype, torch.bfloat16)
        self.assertTrue(torch.equal(torch.from_dlpack(batch["image"]), dumped["image"]))
        with self.assertRaisesRegex(TypeError, 'dtype = "float16"'):
            batch["image"].__array__()

    def test_python_values_mean_what_they_would_in_a_graph(self):
        crop = {"stage": "center_crop", "size": 20, "fill": (1, 2.5, 3), "enabled": True}
        loader = flowrun.Loader("builtin:ssd_voc", set={"train.resize": crop, "train.batcher.size": "3"})
        self.assertEqual(next(iter(loader))["image"].shape, (3, 3, 20, 20))
        with self.assertRaisesRegex(flowrun.Refusal, "no folder .*/a 'b"):
            flowrun.Loader("builtin:ssd_voc", set={"data": Path("a 'b")})

    def test_faults_name_their_place(self):
        with self.assertRaisesRegex(flowrun.Refusal, 'set train.flip.probabilty=1: (?s:.*)did you mean "probability"'):
            flowrun.Loader("builtin:ssd_voc", set={"train.flip.probabilty": 1})
        with self.assertRaisesRegex(flowrun.Refusal, "expected a dict"):
            flowrun.Loader("builtin:ssd_voc", set=["size=64"])
        with self.assertRaisesRegex(ValueError, "cannot hold None"):
            flowrun.Loader("builtin:ssd_voc", set={"size": None})
        with self.assertRaisesRegex(flowrun.Error, "train.probe.*planted failure"):
            list(flowrun.Loader(self.numbers(9, 2, "{stage='probe', throw_at='5'},")))

    def test_mixed_labels_must_be_asked_for(self):
        small = {"size": 16, "train.batcher.size": 4}
        with self.assertRaisesRegex(flowrun.Refusal, "mixed_labels=True"):
            flowrun.Loader("builtin:resnet50", set=small)
        self.assertIn("mixed_share", next(iter(flowrun.Loader("builtin:resnet50", set=small, mixed_labels=True))))


class Position(LoaderCase):
    def setUp(self):
        super().setUp()
        self.graph = self.numbers(10, 3)
        self.expected = keys_of(self.dump(self.graph, 12))

    def test_a_state_resumes_after_the_last_batch_that_was_given(self):
        loader = flowrun.Loader(self.graph)
        states = [json.loads(json.dumps(loader.state_dict())) for _ in range(2) for _ in loader]
        for given, state in enumerate(states, 1):
            loader.load_state_dict(state)
            loader.set_epoch(given // 4)
            self.assertEqual(keys_of(loader), self.expected[given : given // 4 * 4 + 4])

    def test_a_loop_that_is_left_gives_up_its_epoch(self):
        loader = flowrun.Loader(self.graph)
        left = iter(loader)
        next(left)
        self.assertEqual(keys_of(loader), self.expected[4:8])
        with self.assertRaisesRegex(flowrun.Error, "moved on"):
            next(left)
        loader.set_epoch(0)
        self.assertEqual(keys_of(loader), self.expected[:4])

    def test_a_batch_that_was_interrupted_on_its_way_is_not_lost(self):
        def interrupt(tensor):
            raise KeyboardInterrupt

        loader = flowrun.Loader(self.graph, convert=interrupt)
        loader.load_state_dict({**loader.state_dict(), "position": 3})
        with self.assertRaises(KeyboardInterrupt):
            list(loader)
        resumed = flowrun.Loader(self.graph)
        resumed.load_state_dict(loader.state_dict())
        iter(resumed)  # as a progress bar may
        self.assertEqual(keys_of(resumed), self.expected[1:4])

    def test_a_state_of_other_data_is_refused(self):
        state = flowrun.Loader(self.graph, set={"run.seed": 5}).state_dict()
        loader = flowrun.Loader(self.graph)
        with self.assertRaisesRegex(flowrun.Refusal, "run.seed: was 5, is 0"):
            loader.load_state_dict(state)
        with self.assertRaisesRegex(flowrun.Refusal, "state_dict"):
            loader.load_state_dict({"model": torch.ones(1), "data": state})
        loader.load_state_dict({**state, "epoch": 2}, strict=False)
        self.assertEqual(keys_of(loader), self.expected[8:])

    def test_a_state_of_the_first_format_keeps_its_sorted_classes(self):
        frozen = Path(__file__).parents[1] / "compat/yolo-run-1"
        loader = flowrun.Loader(frozen / "mine.toml", convert=torch.from_dlpack)
        self.assertEqual(loader.classes, ["zebra", "Ant", "ant", "moth", "crane", "crane"])
        identity = json.loads((frozen / "runs/mine-99be85/run.json").read_text())["identity"]
        of_chain = {
            key: value for key, value in identity.items() if not key.startswith(("val.", "train.trainer", "run.steps"))
        }
        state = {"format": 1, "epoch": 1, "position": 0, "stages": {}, "identity": {**of_chain, "chain": "train"}}
        loader.load_state_dict(state)
        again = flowrun.Loader(frozen / "mine.toml", convert=torch.from_dlpack)
        again.load_state_dict(loader.state_dict())
        for each in loader, again:
            self.assertEqual(each.classes, ["Ant", "crane", "moth", "zebra"])
            (batch,) = each
            labels = dict(zip(batch["keys"], batch["labels"].flatten().tolist(), strict=True))
            self.assertEqual([labels[f"train{i}"] for i in range(6)], [3, 0, 0, 2, 1, 1])

    def test_a_state_of_the_first_format_is_loaded(self):
        frozen = Path(__file__).parents[1] / "compat/loader-1"
        loader = flowrun.Loader(frozen / "graph.toml")
        loader.load_state_dict(json.loads((frozen / "state.json").read_text()))
        self.assertEqual((loader.epoch, len(list(loader))), (1, len(loader) - 2))
