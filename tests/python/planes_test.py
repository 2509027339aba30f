import flowrun
import torch
from cases import LoaderCase


class Planes(LoaderCase):
    def first_batch(self, nodes):
        graph = self.folder / "g.toml"
        graph.write_text(f"train = [{nodes}, {{stage='batcher', size=4}}]")
        batch = next(iter(flowrun.Loader(graph, convert=torch.from_dlpack)))
        self.assert_same([batch], self.dump(graph, 1))
        return batch

    def test_a_raster_and_a_class_map_keep_their_types(self):
        batch = self.first_batch("{stage='strata'}, {stage='pad', border=[1]}")
        self.assertEqual((batch["input"].dtype, batch["input"].shape), (torch.uint16, (4, 2, 34, 50)))
        self.assertEqual(batch["input"][2, 0, 1, :3].tolist(), [0, 60002, 60003])
        self.assertEqual((batch["mask"].dtype, batch["mask"].shape), (torch.int16, (4, 34, 50)))
        self.assertEqual(batch["mask"][1, :4, 1].tolist(), [-1, 0, 1, -1])

    def test_masks_and_keypoints_have_a_row_for_each_box(self):
        reader = "{stage='coco_reader', root='demo:poses', split='val', masks=true, keypoints=true}"
        batch = self.first_batch(reader + ", {stage='decoder'}, {stage='resize', size=64}")
        is_object = batch["labels"] >= 0
        self.assertEqual(batch["masks"].shape, (*is_object.shape, 64, 64))
        self.assertEqual(batch["keypoints"].shape, (*is_object.shape, 5, 3))
        self.assertTrue(torch.equal(batch["masks"].sum((2, 3)) > 0, is_object))
        self.assertTrue(torch.equal((batch["keypoints"][..., 2] == 2).all(2), is_object))
