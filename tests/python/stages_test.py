"""Stages in Python: their kinds, parameters and random numbers."""

import json
import struct
import subprocess

import flowrun
import torch
from stage_cases import StageCase

FLIP = """
    @flowrun.stage("mine")
    @dataclass
    class Mine:
        probability: float = 0.5

        def apply(self, sample, random):
            if random.chance(self.probability):
                sample.warp(flowrun.Affine.mirror_x(sample.width()))
"""


class Augmenters(StageCase):
    def test_one_gives_the_batches_of_its_twin_in_cpp(self):
        self.stage(FLIP)
        twin = self.scenes("{stage='mine', name='flip'}")
        self.assert_same(self.dump(twin, 2), self.dump(self.scenes("{stage='flip'}"), 2))

    def test_edits_and_plans_take_effect_in_their_order(self):
        self.stage("""
            @flowrun.stage("mine", makes={"corner": "data"})
            class Mine:
                def apply(self, sample, random):
                    image = sample.edit("image")
                    sample.keep_boxes(lambda box: True)
                    image[:] = 100
                    image[0, 0] = 10
                    kept, before = sample.copy(), sample.read("image")
                    image[:] = 50
                    assert before[1, 1, 1] == 100
                    sample.recolor(flowrun.ColorOp.linear(2, 1))
                    assert not image.flags.writeable
                    sample.paste_only("image", kept, 16, 0)
                    sample.recolor(flowrun.LevelTable.of(lambda level: level + 1))
                    sample.cover(0, 30, (2, 2), 7)
                    sample.add("corner", "data", [0, 0])[:] = sample.read("image")[0, 15:17, 0]
        """)
        (batch,) = self.dump(self.scenes("{stage='mine'}"), 1)
        self.assertEqual(batch["corner"].tolist(), [[102, 11]] * 4)
        self.assertEqual(batch["image"][0, 0, 29:31, 0].tolist(), [102, 7])

    def test_all_generators_are_keyed_even_one_that_is_imported_late(self):
        self.stage("""
            import random as python

            @flowrun.stage("mine", needs=(), makes={"draws": "data"})
            class Mine:
                def apply(self, sample, random):
                    import torch

                    draws = [python.random(), numpy.random.rand(), torch.rand(1).item(), random.uniform()]
                    sample.add("draws", "data", [*draws, hash("text") % 1000])
        """)
        graph = self.numbers(8, 4, "{stage='mine'},")
        one, two = (self.dump(graph, 4, "--threads", threads) for threads in "12")
        self.assert_same(one, two)
        draws = torch.cat([batch["draws"][:, :4] for batch in one])
        self.assertEqual(len(draws.round(decimals=6).unique()), 64)

    def test_samples_are_dropped_and_skipped(self):
        self.stage("""
            @flowrun.stage("mine", reads="data")
            class Mine:
                def apply(self, sample, random):
                    if sample.read("index") == 1:
                        raise flowrun.Unreadable("it is one")
                    return sample.read("index") != 2
        """)
        with flowrun.Loader(self.numbers(4, 4, "{stage='mine'},", "shuffle=false")) as loader:
            self.assertEqual(torch.from_dlpack(next(iter(loader))["index"]).flatten().tolist(), [0, 3])
            self.assertEqual([finding["message"] for finding in loader.findings], ["it is one"])

    def test_pairs_partners_and_batches(self):
        self.stage("""
            @flowrun.stage("pair", needs="data")
            class Pair:
                def apply_to_pair(self, first, second, random):
                    first.edit("index")[...] += 100 if second is None else 10 * second.read("index")
        """)
        self.stage("""
            @flowrun.stage("crowd", needs=(), makes={"others": "data"})
            class Crowd:
                def partners(self, random):
                    return 3

                def apply_with_partners(self, sample, partners, random):
                    sample.add("others", "data", len({id(partner) for partner in partners if partner.key()}))
        """)
        self.stage("""
            @flowrun.stage("total", reads="data", makes={"total": "data"})
            class Total:
                def apply_to_batch(self, batch, random):
                    batch.add("total", "data", batch.read("index").cumsum())
        """)
        graph = self.numbers(3, 4, "{stage='crowd'}, {stage='pair'},", "shuffle=false")
        (batch,) = self.dump(graph, 1, "--set", "train.total={stage='total', after='batcher'}")
        self.assertEqual(batch["total"].tolist(), [10, 11, 113])
        self.assertEqual(batch["others"].tolist(), [3, 3, 3])


class Readers(StageCase):
    def test_each_process_has_its_own_place_in_a_file_that_setup_opened(self):
        (self.folder / "rows").write_bytes(struct.pack("<200q", *range(200)))
        self.stage("""
            import time

            @flowrun.stage("mine", makes={"value": "data", "labels": "labels"})
            @dataclass
            class Mine:
                file: Path

                def setup(self, setup):
                    self.rows = self.file.open("r+b", buffering=0)
                    setup.set_classes(["even", "odd"])

                def count(self):
                    return len(flowrun.read_file(self.file)) // 8

                def read(self, index, sample):
                    self.rows.seek(8 * index)
                    time.sleep(0.0005)
                    sample.identify(f"row {index} \\udcff")
                    sample.add("value", "data", int.from_bytes(self.rows.read(8), "little"))
                    sample.add("labels", "labels", index % 2)
        """)
        (self.folder / "g.toml").write_text("train = [{stage='mine', file='rows'}, {stage='batcher', size=200}]")
        with flowrun.Loader(self.folder / "g.toml", threads=4, convert=torch.from_dlpack) as loader:
            (batch,) = loader
            self.assertEqual(loader.classes, ["even", "odd"])
        self.assertEqual(batch["keys"], [f"row {value} \udcff" for value in batch["value"].tolist()])
        self.assertTrue(torch.equal(batch["labels"], batch["value"] % 2))

    def test_it_may_use_pools_and_its_files_are_written_once(self):
        self.stage("""
            import concurrent.futures, multiprocessing, time

            @flowrun.stage("mine", makes={"value": "data"})
            @dataclass
            class Mine:
                threads: bool

                def setup(self, setup):
                    with multiprocessing.get_context("fork").Pool(1) as pool:
                        pool.apply_async(time.sleep, [1000])
                        time.sleep(0.05)
                    self.map = concurrent.futures.ThreadPoolExecutor(1).map if self.threads else map
                    list(self.map(abs, [0]))
                    self.log = open("log", "w")
                    print("head", file=self.log)

                def count(self):
                    return 4

                def read(self, index, sample):
                    sample.add("value", "data", list(self.map(abs, [-index])))
                    print(index, file=self.log)
        """)
        for threads in ("true", "false"):
            graph = f"train = [{{stage='mine', threads={threads}}}, {{stage='batcher', size=4}}]"
            (self.folder / "g.toml").write_text(graph)
            self.run_flowrun("dump", "g.toml", "--batches", "1", "--out", threads)
            self.assertEqual(sorted((self.folder / "log").read_text().split()), ["0", "1", "2", "3", "head"])


class Observers(StageCase):
    def test_its_state_survives_a_restart_and_its_files_are_closed(self):
        self.stage("""
            @flowrun.stage("mine")
            class Mine:
                reviews = 0

                def open(self, folder):
                    self.file = (folder / "mine.txt").open("a")

                def review(self, report):
                    self.reviews += 1
                    report.set_attribute("mine", self.reviews)

                def observe(self, report, snapshot):
                    print(report.attributes()["mine"], snapshot is not None, file=self.file)

                def save_state(self):
                    return {"reviews": self.reviews}

                def load_state(self, state):
                    self.reviews = state["reviews"]
        """)
        graph = self.training("", "{stage='mine'}")
        self.run_flowrun(graph, "--out", "run", "--stop-after", "2")
        self.run_flowrun(graph, "--out", "run")
        self.assertEqual(
            (self.folder / "run/mine.txt").read_text().splitlines(), ["1 False", "2 True", "3 False", "4 True"]
        )

    def test_an_observer_ends_the_run(self):
        self.stage("""
            @flowrun.stage("enough")
            class Enough:
                def review(self, report):
                    if report.attributes()["step"] == 3:
                        report.set_attribute("stop_reason", "three will do")

                def observe(self, report, snapshot):
                    pass
        """)
        printed = self.run_flowrun(self.training("", "{stage='enough'}", steps=9)).stdout
        self.assertIn("done after 4 of 9 steps", printed)
        self.assertIn("stopped early: three will do", printed)


class Declarations(StageCase):
    def test_parameters_are_checked_and_arrive_in_their_types(self):
        self.stage("""
            from typing import Literal

            @dataclass
            class Inner:
                depth: int = 1

            @flowrun.stage("mine", needs=())
            @dataclass
            class Mine:
                '''Does it.

                And more.'''

                share: float = flowrun.param(0.5, "A share.", between=(0, 1))
                mode: Literal["a", "b"] = "a"
                span: flowrun.Range = (1, 2)
                tint: flowrun.Color | None = None
                places: list[Path] = flowrun.param([])
                inner: Inner = field(default_factory=lambda: Inner(2))

                def setup(self, setup):
                    print(self)

                def apply(self, sample, random):
                    pass
        """)
        schema = json.loads(self.run_flowrun("stages", "mine.py", "--json").stdout)
        self.assertEqual((schema["summary"], schema["parameters"][0]["doc"]), ("Does it.", "A share."))
        graph = self.numbers(1, 1, "{stage='mine', mode='b', tint=3, places=['x']},")
        self.assertIn(
            "Mine(share=0.5, mode='b', span=Range(low=1.0, high=2.0), tint=Color(red=3.0, green=3.0, blue=3.0), "
            f"places=[PosixPath('{self.folder}/x')], inner=Inner(depth=2))",
            self.run_flowrun("dump", graph, "--out", "dumped").stderr,
        )
        refused = self.run_flowrun("bench", graph, "--set", "train.mine.share=2", status=2)
        self.assertIn("expected a number from 0 to 1", refused.stderr)

    def test_other_scripts_in_the_folder_are_never_run(self):
        (self.folder / "flip.py").write_text("import flowrun\nopen('ran', 'w')\n@mark('stage')\ndef test(): pass")
        self.assertNotIn("flip.py", self.run_flowrun("stages", "flip", "--json").stdout)
        self.assertFalse((self.folder / "ran").exists())

    def test_a_module_beside_it_counts_in_the_run(self):
        (self.folder / "beside.py").write_text("A = 1")
        self.stage("""
            import beside

            @flowrun.stage("mine", needs=())
            class Mine:
                def apply(self, sample, random):
                    pass
        """)
        graph = self.training("{stage='mine'},")
        self.run_flowrun(graph, "--out", "run", "--stop-after", "1")
        (self.folder / "beside.py").write_text("A = 2")
        self.assertIn("mine (plugin)", self.run_flowrun(graph, "--out", "run", status=2).stderr)

    def test_the_example_verifies_and_a_generator_of_ones_own_does_not(self):
        self.run_flowrun("new-stage", "corners", "--kind", "python")
        self.stage("""
            generator = numpy.random.default_rng(0)

            @flowrun.stage("mine")
            class Mine:
                def apply(self, sample, random):
                    sample.recolor(flowrun.ColorOp.linear(generator.random()))
        """)
        good, bad = (
            self.start("stages", file, "--verify", stdout=subprocess.PIPE) for file in ("corners/corners.py", "mine.py")
        )
        self.assertIn("corners passes", good.communicate()[0])
        self.assertRegex(bad.communicate()[0], "determinism +failed")
