"""parquet_reader, on files that pyarrow has written."""

import json
import random

import pyarrow as pa
import tomllib
import torch
from parquet_cases import CLASSES, picture, write_classes, write_data_set, write_table
from remote_cases import DataCase


class ParquetCase(DataCase):
    def reader(self, root, keys="", size=8):
        return self.graph(f"stage='parquet_reader', root='{root}'{keys and ', '}{keys}", "{stage='decoder'},", size)

    def numbers_in(self, batches):
        return [round(float(image[0, 0, 0])) for batch in batches for image in batch["image"]]

    def refusal(self, root, keys=""):
        return self.run_flowrun(self.reader(root, keys), status=2).stderr

    def classes_of(self, root, keys=""):
        report = json.loads(self.run_flowrun("check", self.reader(root, keys), "--json").stdout)
        return list(report["chains"]["train"]["classes"])


class Classes(ParquetCase):
    def test_a_split_is_read_in_order_with_the_hubs_class_names(self):
        root = write_data_set(self.folder / "set")
        batches = self.dump(self.reader(root, "split='train'"), 15)
        self.assertEqual(self.numbers_in(batches), list(range(120)))
        self.assertEqual(torch.cat([it["labels"] for it in batches]).tolist(), [it % 3 for it in range(120)])
        self.assertEqual(self.numbers_in(self.dump(self.reader(root, "split='val'"), 1)), list(range(120, 128)))
        self.assertEqual(self.classes_of(root, "split='val'"), CLASSES)

    def test_every_way_of_writing_reads_the_same(self):
        ways = [{"compression": it} for it in ("none", "zstd", "gzip", "lz4", "brotli")]
        ways += [{"data_page_version": "2.0"}, {"use_dictionary": False, "data_page_size": 100, "write_batch_size": 2}]
        for number, options in enumerate(ways):
            file = write_classes(self.folder / f"{number}.parquet", range(24), **options)
            self.assertEqual(self.numbers_in(self.dump(self.reader(file), 3)), list(range(24)), options)

    def test_a_shuffle_mixes_a_window_of_row_groups_and_misses_nothing(self):
        file = write_classes(self.folder / "a.parquet", range(120), noise=10_000)
        graph = self.reader(file, "shuffle=true, shuffle_window='310 kB'", size=30)
        numbers = self.numbers_in(self.dump(graph, 8))
        first, second = numbers[:120], numbers[120:]
        self.assertEqual((sorted(first), sorted(second)), (list(range(120)),) * 2)
        self.assertNotEqual(first, second)
        self.assertEqual([len({it // 10 for it in numbers[at : at + 30]}) for at in range(0, 240, 30)], [3] * 8)
        self.assertEqual(self.numbers_in(self.dump(graph, 8, "--replicas", "3", "--threads", "1")), numbers)

    def test_a_holdout_parts_the_rows(self):
        file = write_classes(self.folder / "a.parquet", range(60))
        sides = [self.reader(file, f"split='{it}', holdout=0.3", size=60) for it in ("train", "val")]
        train, val = (self.numbers_in(self.dump(graph, 1)) for graph in sides)
        self.assertEqual(sorted(train + val), list(range(60)))
        self.assertTrue(8 < len(val) < 30)

    def test_names_and_lists_are_labels_too(self):
        images = [picture(it)["bytes"] for it in range(3)]
        named = write_table(self.folder / "a.parquet", {"jpg": images, "label": ["owl", " ant", "owl"]})
        self.assertEqual(self.classes_of(named), ["ant", "owl"])
        self.assertEqual(self.dump(self.reader(named), 1)[0]["labels"].tolist(), [1, 0, 1])
        self.assertIn('"ant", which `classes` lacks', self.refusal(named, "classes=['owl']"))
        several = write_table(self.folder / "b.parquet", {"jpg": images, "labels": [[2, 0], [], [1]]})
        self.assertEqual(self.dump(self.reader(several), 1)[0]["labels"].tolist(), [[2, 0], [-1, -1], [1, -1]])

    def test_a_null_costs_its_row_alone(self):
        images = [picture(0), None, {"bytes": None, "path": "2.png"}, picture(3), picture(4)]
        file = write_table(self.folder / "a.parquet", {"image": images, "label": [0, 1, 1, None, 1]})
        (batch,) = self.dump(self.reader(file), 1)
        self.assertEqual((self.numbers_in([batch]), batch["labels"].tolist()), ([0, 4], [0, 1]))

    def test_a_null_list_is_no_empty_one(self):
        columns = {"image": [picture(it) for it in range(4)], "labels": [[1], None, [], [0, -1]]}
        (batch,) = self.dump(self.reader(write_table(self.folder / "a.parquet", columns)), 1)
        self.assertEqual(self.numbers_in([batch]), [0, 2])

    def test_what_is_unclear_or_damaged_is_refused_with_the_remedy(self):
        root = write_data_set(self.folder / "set")
        self.assertIn("set `split` to one of: train, validation", self.refusal(root))
        self.assertIn('did you mean "label"?', self.refusal(root, "split='val', label_column='lable'"))
        file = root / "data/train-00001-of-00002.parquet"
        file.write_bytes(file.read_bytes()[:-100])
        self.assertRegex(self.refusal(root, "split='train'"), "train-00001-of-00002.parquet: .*cut short")
        file.unlink()
        self.assertIn("one of 2 files, and only 1", self.refusal(root, "split='train'"))
        self.assertIn("label -1", self.refusal(write_classes(self.folder / "t.parquet", range(5), lambda _: -1)))
        columns = {"img": [picture(0)], "fine": [0], "coarse": [0]}
        features = {name: {"names": CLASSES, "_type": "ClassLabel"} for name in ("fine", "coarse")}
        two = write_table(self.folder / "two.parquet", columns, features)
        self.assertIn("`label_column` could be any of fine, coarse", self.refusal(two))
        two = write_table(self.folder / "two.parquet", {"img": [picture(0)], "fine": [0], "label": [0]}, features)
        self.assertIn("`label_column` could be any of fine, label", self.refusal(two))
        for name in ("de-en", "fr-en"):
            write_classes(self.folder / f"configurations/{name}/train-00000-of-00001.parquet", range(3))
        self.assertIn("add one to `root`: de-en, fr-en", self.refusal(self.folder / "configurations"))

    def test_a_root_that_is_missing_is_not_taken_for_a_split(self):
        for name in ("none", "*.parquet"):
            self.assertIn(f"there is no {self.folder / name}", self.refusal(self.folder / name, "split='train'"))

    def test_damage_anywhere_ends_in_a_message_and_not_in_a_crash(self):
        whole = write_classes(self.folder / "a.parquet", range(20), compression="none").read_bytes()
        graph, chance = self.reader(self.folder / "a.parquet"), random.Random(1)
        for _ in range(25):
            damaged = bytearray(whole)
            for _ in range(3):
                damaged[chance.randrange(len(whole) // 2, len(whole))] = chance.randrange(256)
            (self.folder / "a.parquet").write_bytes(damaged)
            self.assertIn(self.start(graph, stdout=-3, stderr=-3).wait(), (0, 2))

    def test_init_writes_a_graph_for_the_hubs_layout(self):
        write_data_set(self.folder / "set")
        self.run_flowrun("init", "set", "--no-timing", "--model", "resnet18", "--set", "label_column=label")
        graph = tomllib.loads((self.folder / "set.toml").read_text())
        self.assertEqual([graph[it][0]["split"] for it in ("train", "val")], ["train", "validation"])
        self.assertEqual(graph["train"][0]["stage"], "parquet_reader")


class Boxes(ParquetCase):
    CORNERS = ([40, 2, 60, 30], [1, 35, 30, 45], [0, 0, 64, 20])

    def write(self, convert, as_struct=True, rows=6):
        objects = [{"bbox": convert(*box), "category": number} for number, box in enumerate(self.CORNERS)]
        cells = [objects] * rows + [[]]
        features = [{"category": {"names": CLASSES, "_type": "ClassLabel"}}]
        if as_struct:
            cells = [{key: [it[key] for it in cell] for key in ("bbox", "category")} for cell in cells]
            features = {"feature": features[0], "_type": "Sequence"}
        columns = {"image": [picture(it, (64, 48)) for it in range(rows + 1)], "objects": pa.array(cells)}
        columns |= {"width": [64] * (rows + 1), "height": [48] * (rows + 1)}
        return write_table(self.folder / "a.parquet", columns, {"objects": features})

    def test_the_boxes_show_their_format_in_both_kinds_of_nesting(self):
        forms = [
            lambda x0, y0, x1, y1: [x0, y0, x1, y1],
            lambda x0, y0, x1, y1: [x0, y0, x1 - x0, y1 - y0],
            lambda x0, y0, x1, y1: [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0],
        ]
        for number, form in enumerate(forms):
            file = self.write(form, as_struct=number != 1)
            (batch,) = self.dump(self.reader(file), 1)
            self.assertEqual(batch["boxes"][0].tolist(), list(self.CORNERS))
            self.assertEqual(batch["labels"][[0, 6]].tolist(), [[0, 1, 2], [-1] * 3])
            self.assertEqual(self.classes_of(file), CLASSES)

    def test_boxes_that_fit_several_formats_are_refused(self):
        file = self.write(lambda *_: [2, 3, 20, 30])
        self.assertRegex(self.refusal(file), r"could be xyxy or xywh\s+set `box_format`")
        self.assertEqual(
            self.dump(self.reader(file, "box_format='xywh'"), 1)[0]["boxes"][0, 0].tolist(), [2, 3, 22, 33]
        )


class Sentences(ParquetCase):
    def test_they_give_the_batches_of_text_files(self):
        phrases = self.demo("phrases")
        sides = [(phrases / f"val.{side}").read_text().splitlines() for side in ("source", "target")]
        pairs = [{"de": one.replace(" ", "\n", 1), "en": other} for one, other in zip(*sides, strict=True)]
        for split in ("train", "validation"):
            write_table(self.folder / f"set/de-en/{split}-00000-of-00001.parquet", {"translation": pairs})
        columns = "source_column='translation.de', target_column='translation.en'"
        ours = f"stage='parquet_reader', root='{self.folder}/set', split='train', {columns}"
        theirs = f"stage='text_reader', source='{phrases}/val.source', target='{phrases}/val.target'"
        self.assert_same(*(self.dump(self.graph(f"{it}, shuffle=true", ""), 4) for it in (ours, theirs)))
        self.assertIn("set `source_column` to one of: translation.de", self.refusal(self.folder / "set", "split='val'"))
        self.run_flowrun("init", "set", "--no-timing")
        self.assertIn('source_column = "translation.de"', (self.folder / "set.toml").read_text())
