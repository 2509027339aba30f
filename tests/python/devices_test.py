import collections
import unittest

import flowrun
import torch
from cases import LoaderCase, keys_of
from flowrun.devices import Levels, on_device, resolve_device
from simulated_cuda import SimulatedCuda, Stream

GPU = torch.device("cuda", 1)
SMALL = {"size": 32, "train.voc_reader.split": "val"}
HALF_A_LEVEL = 0.501 / 57.12  # under ImageNet's smallest deviation

Pair = collections.namedtuple("Pair", "first second")


class Transfers(unittest.TestCase):
    def setUp(self):
        self.cuda = SimulatedCuda().__enter__()
        self.addCleanup(self.cuda.close)

    def test_a_device_is_resolved_or_refused(self):
        self.assertEqual([resolve_device(it) for it in ("cuda", 1, GPU, "cpu")], [GPU, GPU, GPU, torch.device("cpu")])
        with self.assertRaisesRegex(flowrun.Refusal, "no device cuda:2: PyTorch sees 2 GPUs"):
            resolve_device("cuda:2")
        for wrong in "gpu", "xla", 1.5:
            with self.assertRaisesRegex(flowrun.Refusal, "cannot use the device"):
                resolve_device(wrong)

    def test_the_next_batch_is_on_its_way_while_the_loop_has_this_one(self):
        for number, batch in enumerate(on_device((torch.tensor([n]) for n in range(4)), GPU)):
            self.assertEqual((batch.item(), batch.gpu, len(self.cuda.sent)), (number, GPU, min(number + 2, 4)))
        self.assertEqual(number, 3)

    def test_a_batch_is_recorded_for_the_stream_that_receives_it(self):
        batches = on_device(iter([torch.ones(1), torch.ones(1)]), GPU)
        side, first = next(batches).streams
        with torch.cuda.stream(own := Stream()):
            self.assertEqual(next(batches).streams, [side, own])
        self.assertIs(first, self.cuda.default)
        self.assertIs(next(on_device(iter([torch.ones(1)]), GPU)).streams[0], side)

    def test_a_pinned_buffer_may_be_refilled_once_the_next_batch_is_asked_for(self):
        buffer = torch.zeros(1).pin_memory()
        batches = on_device((buffer.fill_(n) for n in range(4)), GPU)
        self.assertEqual([batch.item() for batch in batches], [0, 1, 2, 3])

    def test_a_loop_that_is_left_waits_for_its_last_copy(self):
        batches = on_device((torch.ones(1) for _ in range(4)), GPU)
        side = next(batches).streams[0]
        self.assertEqual((side.done, len(side.work)), (1, 2))
        batches.close()
        self.assertEqual(side.done, 2)

    def test_an_error_comes_after_the_batches_before_it(self):
        batches = on_device((torch.tensor(6 // n) for n in (2, 1, 0)), GPU)
        self.assertEqual([next(batches).item(), next(batches).item()], [3, 6])
        self.assertRaises(ZeroDivisionError, next, batches)

    def test_containers_keep_their_types_and_the_source_its_tensors(self):
        one = torch.ones(1)
        source = collections.OrderedDict(a=[one, "text", None], b=Pair((one, 2), range(2)))
        (batch,) = on_device(iter([source]), GPU)
        self.assertEqual(batch, {"a": [one, "text", None], "b": ((one, 2), [0, 1])})
        self.assertEqual((type(batch), batch["a"][0].gpu, batch["b"].first[0].gpu), (type(source), GPU, GPU))
        self.assertIs(source["a"][0], one)

    def test_an_object_that_pins_itself_also_moves_itself(self):
        class Own(tuple):
            def pin_memory(self):
                return Own([*self, "pinned"])

            def to(self, device):
                return Own([*self, device])

        self.assertEqual(list(on_device(iter([[Own()]]), GPU)), [[("pinned", GPU)]])

    def test_levels_travel_as_bytes_and_become_floats(self):
        levels = torch.tensor([10, 20, 255], dtype=torch.uint8)
        for device in GPU, torch.device("cpu"):
            for shape, dtype in ((1, 3, 1, 1), torch.float64), ((1, 1, 1, 3), torch.bfloat16):
                sent = Levels(levels.view(shape), [20, 10, 5], [4, 5, 10], dtype, channels_last=shape[3] == 3)
                (images,) = on_device(iter([sent]), device)
                self.assertEqual((images.shape, images.dtype, images.flatten().tolist()), (shape, dtype, [-2.5, 2, 25]))
        self.assertEqual(self.cuda.sent, [torch.uint8] * 2)


class LoaderOnDevice(LoaderCase):
    def setUp(self):
        super().setUp()
        self.cuda = SimulatedCuda().__enter__()
        self.addCleanup(self.cuda.close)

    def test_images_are_sent_as_levels_and_differ_by_their_rounding(self):
        half = {"train.batcher.dtype": "float16", "train.batcher.channels_last": True}
        for changes, most in (
            ({}, HALF_A_LEVEL),
            (half, HALF_A_LEVEL + 0.002),
            ({"train.normalize.enabled": False}, 0.5),
        ):
            expected = list(flowrun.Loader("builtin:ssd_voc", set=SMALL | changes, convert=torch.from_dlpack))
            batches = list(flowrun.Loader("builtin:ssd_voc", set=SMALL | changes, device="cuda"))
            for batch, other in zip(batches, expected, strict=True):
                image, exact = batch.pop("image"), other.pop("image")
                self.assertEqual((image.dtype, image.shape), (exact.dtype, exact.shape))
                self.assertTrue(0 < (image - exact).abs().max() <= most)
            self.assert_same(batches, expected)
        self.assertNotIn(torch.float16, self.cuda.sent)

    def test_floats_are_kept_on_request_and_on_the_cpu(self):
        expected = list(flowrun.Loader("builtin:ssd_voc", set=SMALL, convert=torch.from_dlpack))
        self.assert_same(list(flowrun.Loader("builtin:ssd_voc", set=SMALL, device="cuda", exact=True)), expected)
        self.assert_same(list(flowrun.Loader("builtin:ssd_voc", set=SMALL, device="cpu")), expected)

    def test_the_place_is_that_of_a_loader_which_copies_nothing_ahead(self):
        def places(**options):
            loader = flowrun.Loader(**options)
            during = [(batch["keys"], loader.state_dict(), loader.repeated) for _ in range(2) for batch in loader]
            return during, loader.state_dict()

        last_slice_is_empty = {"graph": self.numbers(10, 3), "rank": 2, "world_size": 3}
        for options in (
            {"graph": "builtin:ssd_voc", "set": SMALL},
            {**last_slice_is_empty, "training": True},
            {**last_slice_is_empty, "training": False},
        ):
            self.assertEqual(places(**options, device="cuda"), places(**options))

    def test_a_batch_that_was_copied_ahead_is_not_lost(self):
        graph = self.numbers(10, 3)
        expected = keys_of(self.dump(graph, 12))
        loader = flowrun.Loader(graph, device="cuda")
        left = iter(loader)
        self.assertEqual(keys_of([next(left), next(left), next(left)]), expected[:3])
        self.assertEqual(loader.epoch, 0)
        loader.load_state_dict(loader.state_dict())
        self.assertEqual(keys_of(loader), expected[3:4])
        with self.assertRaisesRegex(flowrun.Error, "moved on"):
            next(left)
        next(iter(loader))
        self.assertEqual(keys_of(loader), expected[8:])

    def test_another_conversion_is_refused(self):
        with self.assertRaisesRegex(flowrun.Refusal, "leave out `convert`"):
            flowrun.Loader("builtin:ssd_voc", device="cpu", convert=list)


@unittest.skipUnless(torch.cuda.is_available(), "needs a GPU")
class RealGpu(LoaderCase):
    def test_batches_stay_whole_although_the_gpu_reads_them_late(self):
        plain = flowrun.Loader("builtin:ssd_voc", set=SMALL, convert=torch.from_dlpack)
        expected = [batch["image"] for _ in range(5) for batch in plain]
        for exact, most in (True, 0), (False, HALF_A_LEVEL):
            loader = flowrun.Loader("builtin:ssd_voc", set=SMALL, device="cuda", exact=exact)
            late = []
            for batch in (batch for _ in range(5) for batch in loader):
                torch.cuda._sleep(50_000_000)  # cycles, for which the stream is busy while the loop goes on
                late.append(batch["image"].clone())
            self.assertTrue(late[0].is_cuda)
            self.assertLessEqual((torch.cat(late).cpu() - torch.cat(expected)).abs().max().item(), most)
