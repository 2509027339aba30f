import shutil
import unittest

from runs import FOLDER, detector, lines_of
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.util import tensor_util


def scalars(folder):
    events = plugin_event_accumulator.EventAccumulator(str(folder)).Reload()
    return {
        tag: [(event.step, tensor_util.make_ndarray(event.tensor_proto).item()) for event in events.Tensors(tag)]
        for tag in events.PluginTagToContent("scalars")
    }


class TensorBoard(unittest.TestCase):
    def assert_close(self, found, expected):
        self.assertEqual([step for step, _ in found], [step for step, _ in expected])
        for (_, ours), (_, theirs) in zip(found, expected, strict=True):
            self.assertAlmostEqual(ours, theirs, delta=1e-6 * abs(theirs))

    def test_its_reader_finds_each_step_once_after_steps_were_lost(self):
        run = detector("board", "--stop-after", "10")
        shutil.copytree(run, FOLDER / "earlier", symlinks=True)
        detector("board", "--stop-after", "17")
        shutil.rmtree(run / "checkpoints")
        (FOLDER / "earlier" / "checkpoints").rename(run / "checkpoints")
        detector("board")

        found, lines = scalars(run / "tensorboard"), lines_of(run / "metrics.jsonl")
        self.assertEqual(len(lines), 24)
        self.assert_close(found["train/loss"], [(line["step"], line["loss"]) for line in lines])
        evaluated = [(line["step"], line["val"]) for line in lines if "val" in line]
        self.assert_close(found["val/ap50/<script>"], [(step, val["ap50"]["<script>"]) for step, val in evaluated])
        looks = lines_of(run / "monitor.jsonl")
        layer = next(iter(looks[0]["layers"]))
        self.assert_close(
            found[f"update_norm/{layer}"], [(look["step"], look["layers"][layer]["update"]) for look in looks]
        )
