"""Training from storage that fails, and runs that move between machines through a bucket."""

import json
import os
import random
import shutil
import tempfile
import time

from parquet_cases import picture, write_classes
from remote_cases import RemoteCase
from s3_server import SECRET

GRAPH = """
run = {{ steps = 12, threads = 1, storage_cache = 0 }}
train = [
  {{ {reader}, shuffle = true }},
  {{ stage = "decoder" }},
  {{ stage = "batcher", size = 10, queue = 2 }},
  {{ stage = "trainer", model = {{ type = "tiny_net" }} }},
  {{ stage = "checkpointer", every = "4 steps" }},
]
"""


class RunCase(RemoteCase):
    def setUp(self):
        super().setUp()
        self.data = self.folder / "set"
        for number in range(60):
            (self.data / str(number % 3)).mkdir(parents=True, exist_ok=True)
            (self.data / f"{number % 3}/{number}.png").write_bytes(picture(number, noise=2000)["bytes"])
        examples = os.path.join(os.path.dirname(os.environ["FLOWRUN"]), "../lib")
        os.environ["FLOWRUN_PLUGIN_PATH"] += f":{examples}"

    def train(self, root, out, *flags, stage="folder_reader", status=0):
        (self.folder / "g.toml").write_text(GRAPH.format(reader=f"stage = '{stage}', root = '{root}'"))
        return self.run_flowrun("g.toml", *(["--out", out] if out else []), *flags, status=status)

    def result(self, out):
        return [
            (self.folder / out / name).read_bytes() for name in ("checkpoints/last/model.safetensors", "metrics.jsonl")
        ]


class Faults(RunCase):
    def disturb(self, away_for):
        """One answer in twenty fails, and all do for a while after the thirtieth."""
        chance, self.faults, back_at = random.Random(5), [], []

        def fault(_):
            if len(self.proxy.requests) >= 30 and not back_at:
                back_at.append(time.monotonic() + away_for)
            if back_at and time.monotonic() < back_at[0]:
                return "reset"
            if chance.random() < 0.05:
                self.faults.append(("503", "reset", "cut")[len(self.faults) % 3])
                return self.faults[-1]

        self.proxy.requests.clear()
        self.proxy.fault = fault

    def test_the_weights_are_those_of_an_undisturbed_run(self):
        away_for = 20 if os.environ.get("FLOWRUN_LONG") else 1
        write_classes(self.folder / "rows/train.parquet", range(60), noise=2000, row_group_size=2)
        rows = self.upload(self.folder / "rows") + "/train.parquet"
        for name, stage, local, url in (
            ("files", "folder_reader", self.data, self.upload(self.data)),
            ("rows", "parquet_reader", self.folder / "rows/train.parquet", rows),
            ("web", "parquet_reader", self.folder / "rows/train.parquet", self.over_http(rows)),
        ):
            self.train(local, f"{name}-local", stage=stage)
            self.disturb(away_for)
            mirror = f"run.mirror=s3://{self.place}/runs"
            self.assertIn("trying again", self.train(url, f"{name}-remote", "--set", mirror, stage=stage).stderr)
            self.assertEqual(self.result(f"{name}-remote"), self.result(f"{name}-local"))
            self.assertEqual(set(self.faults), {"503", "reset", "cut"})

    def test_an_object_that_changes_stops_the_run_and_nothing_is_lost(self):
        url, name = self.upload(self.data), f"{self.place}/set/1/7.png"
        reads = []

        def change_after_its_first_read(request):
            if request.path.endswith(name):
                reads.append(request)
                if len(reads) == 2:
                    self.server.put(name, picture(200, noise=2000)["bytes"])

        self.proxy.fault = change_after_its_first_read
        self.assertRegex(self.train(url, "r", status=1).stderr, f"(?s)s3://{name}.*has been changed.*put it back")
        summary = json.loads((self.folder / "r/summary.json").read_text())
        self.assertEqual((summary["findings"], summary["step"] > 0), ([], True))
        self.server.put(name, (self.data / "1/7.png").read_bytes())
        self.assertIn(f"resuming after step {summary['step']}", self.train(url, "r").stderr)
        self.train(self.data, "local")
        self.assertEqual(self.result("r"), self.result("local"))

    def test_the_verdict_tells_latency_from_bandwidth(self):
        for file in self.data.glob("*/*.png"):
            file.write_bytes(file.read_bytes() + bytes(50_000))
        graph = self.graph(f"stage='folder_reader', root='{self.upload(self.data)}', shuffle=true")

        def verdict():
            result = self.run_flowrun(graph, "--json", "--set", "run.storage_cache=0", "--set", "run.epochs=3")
            return json.loads(result.stdout)["bottleneck"]["kind"]

        self.proxy.fault = lambda _: time.sleep(0.3)
        self.assertEqual(verdict(), "latency")
        self.proxy.fault, self.proxy.bytes_per_second = lambda _: None, 4e6
        self.assertEqual(verdict(), "bandwidth")


class Predictions(RunCase):
    def test_photos_in_a_bucket_are_drawn_as_those_on_a_disk(self):
        self.run_flowrun("builtin:ssd_voc", "--set", "size=64", "--set", "run.steps=1", "--out", "r")
        for out, place in (("local", self.data), ("remote", self.upload(self.data))):
            self.run_flowrun("predict", "r", f"{place}/1/7.png", "--out", out)
        local, remote = ([file.read_bytes() for file in (self.folder / it).iterdir()] for it in ("local", "remote"))
        self.assertEqual((len(remote), remote), (1, local))


class Mirror(RunCase):
    def setUp(self):
        super().setUp()
        self.flags = ["--set", f"run.mirror=s3://{self.place}/runs"]

    def listed(self, name):
        return json.loads(self.server.request("GET", f"{self.place}/runs/{name}/mirror.json")[1])["files"]

    def test_a_run_goes_on_where_only_the_bucket_is(self):
        self.train(self.data, "unbroken")
        self.train(self.data, None, *self.flags, "--stop-after", "5")
        (run,) = (self.folder / "runs").iterdir()
        shutil.rmtree(run.parent)
        self.assertIn("resuming after step 5", self.train(self.data, None, *self.flags).stderr)
        self.assertEqual(self.result(run), self.result("unbroken"))
        kept = {name.split("/")[1] for name in self.listed(run.name) if name.startswith("checkpoints/")}
        self.assertEqual(kept, {"step-000008", "step-000012"})
        self.assertEqual(
            self.server.request("GET", f"{self.place}/runs/{run.name}/checkpoints/step-000005/state.json")[0], 404
        )
        self.assertEqual(
            [file for file in run.rglob("*") if file.is_file() and SECRET.encode() in file.read_bytes()], []
        )

        shutil.rmtree(run.parent)
        self.assertIn("is finished", self.train(self.data, None, *self.flags).stderr)
        shutil.rmtree(run.parent)
        self.assertIn(f"{run.name}-2", self.train(self.data, None, *self.flags, "--fresh", "--stop-after", "1").stderr)

        # Its weights start another run.
        url = f"s3://{self.place}/runs/{run.name}"
        for out, weights in (("a", url), ("b", self.folder / "unbroken"), ("c", f"{url}/checkpoints/last")):
            self.train(self.data, out, "--set", f"train.trainer.weights={weights}")
        self.assertEqual([self.result("a"), self.result("c")], 2 * [self.result("b")])

    def test_what_the_disk_has_lost_comes_back_from_the_mirror(self):
        self.train(self.data, "r", *self.flags, "--stop-after", "5")
        shutil.rmtree(self.folder / "r/checkpoints/step-000004")
        (self.folder / "r/checkpoints/step-000005/model.safetensors").write_bytes(b"cut")
        self.assertIn("resuming after step 5", self.train(self.data, "r", *self.flags).stderr)
        before = self.listed("r")
        shutil.rmtree(self.folder / "r/checkpoints")
        self.proxy.requests.clear()
        for out in ("r", "elsewhere/r", "r"):
            self.assertIn("is finished", self.train(self.data, out, *self.flags).stderr)
            self.assertTrue(all((self.folder / out / name).is_file() for name in before))
        self.assertLessEqual({method for method, _, _ in self.proxy.requests}, {"GET", "HEAD"})

    def resumes_elsewhere(self, step):
        out = tempfile.mkdtemp(dir=self.folder) + "/r"
        self.assertIn(f"resuming after step {step}", self.train(self.data, out, *self.flags).stderr)
        self.train(self.data, "unbroken")
        self.assertEqual(self.result(out), self.result("unbroken"))

    def test_checkpoints_behind_a_link_are_copied_and_other_links_are_not(self):
        self.train(self.data, "r", *self.flags, "--stop-after", "3")
        (self.folder / "r/checkpoints").rename(self.folder / "scratch")
        (self.folder / "r/checkpoints").symlink_to(self.folder / "scratch")
        (self.folder / "r/photos").symlink_to(self.data)
        self.train(self.data, "r", *self.flags, "--stop-after", "5")
        self.assertEqual([name for name in self.listed("r") if "photos" in name or "/last" in name], [])
        self.resumes_elsewhere(5)

    def test_a_sound_checkpoint_here_mends_the_mirror(self):
        self.train(self.data, "one/r", *self.flags, "--stop-after", "5")
        shutil.copytree(self.folder / "one", self.folder / "two", symlinks=True, copy_function=shutil.copy)
        self.server.put(f"{self.place}/runs/r/checkpoints/step-000005/model.safetensors", b"wrong")
        self.assertIn("resuming after step 5", self.train(self.data, "two/r", *self.flags, "--stop-after", "6").stderr)
        lost = f"{self.place}/runs/r/checkpoints/step-000006/model.safetensors"
        self.server.request("DELETE", lost)
        self.train(self.data, "two/r", *self.flags, "--stop-after", "7")
        self.assertEqual(self.server.request("GET", lost)[0], 200)
        self.resumes_elsewhere(7)

    def test_a_new_machine_goes_on_from_the_newest_sound_checkpoint(self):
        self.train(self.data, "r", *self.flags, "--stop-after", "5")
        self.server.request("DELETE", f"{self.place}/runs/r/checkpoints/step-000005/model.safetensors")
        self.resumes_elsewhere(4)

    def test_a_mirror_that_has_lost_all_checkpoints_is_no_new_run(self):
        self.train(self.data, "r", *self.flags, "--stop-after", "3")
        for name in self.listed("r"):
            if name.startswith("checkpoints/"):
                self.server.request("DELETE", f"{self.place}/runs/r/{name}")
        self.assertIn("no sound checkpoint", self.train(self.data, "two/r", *self.flags, status=2).stderr)

    def test_files_that_are_cut_short_here_do_not_replace_their_copies(self):
        self.train(self.data, "r", *self.flags, "--stop-after", "5")
        graph = (self.folder / "r/graph.toml").read_bytes()
        os.truncate(self.folder / "r/graph.toml", 0)
        os.truncate(self.folder / "r/metrics.jsonl", 100)
        self.train(self.data, "r", *self.flags, "--stop-after", "6")
        self.assertEqual(self.server.request("GET", f"{self.place}/runs/r/graph.toml")[1], graph)
        self.resumes_elsewhere(6)

    def test_a_checkpoint_that_is_damaged_during_the_run_does_not_replace_its_copy(self):
        name, sound = "r/checkpoints/step-000004/model.safetensors", []

        def damage_after_its_copy(request):
            if request.command == "PUT" and "step-000004/state.json" in request.path:
                sound.append((self.folder / name).read_bytes())
                (self.folder / name).write_bytes(b"cut")

        self.proxy.fault = damage_after_its_copy
        self.train(self.data, "r", *self.flags, "--stop-after", "8")
        self.assertEqual([self.server.request("GET", f"{self.place}/runs/{name}")[1]], sound)

    def test_a_copy_that_is_cut_off_leaves_the_one_before(self):
        self.proxy.fault = lambda request: "503" if "step-000008/state.json" in request.path else None
        failed = self.train(self.data, "one/r", *self.flags, "--set", "run.storage_timeout=0.2 s", status=1)
        self.assertRegex(failed.stderr, "cannot write s3://.*503")
        self.proxy.fault = lambda _: None
        self.train(self.data, "tuned", "--set", f"train.trainer.weights=s3://{self.place}/runs/r", "--stop-after", "1")
        self.assertIn("resuming after step 4", self.train(self.data, "two/r", *self.flags).stderr)
        self.train(self.data, "unbroken")
        self.assertEqual(self.result("two/r"), self.result("unbroken"))

        before = self.listed("r")
        self.assertIn("has gone on there", self.train(self.data, "one/r", *self.flags, status=2).stderr)
        self.assertIn(
            "holds a different run",
            self.train(self.data, "three/r", *self.flags, "--set", "run.seed=9", status=2).stderr,
        )
        self.assertEqual(self.listed("r"), before)

    def test_files_of_others_are_left_alone_and_those_of_a_first_copy_are_not(self):
        self.server.put(f"{self.place}/runs/r/graph.toml", b"mine")
        self.assertIn("holds files, but no mirror", self.train(self.data, "r", *self.flags, status=2).stderr)
        self.assertEqual(self.server.request("GET", f"{self.place}/runs/r/graph.toml")[1], b"mine")
        self.proxy.fault = lambda request: "503" if request.command == "PUT" and "mirror.json" in request.path else None
        self.train(self.data, "s", *self.flags, "--set", "run.storage_timeout=0.2 s", status=1)
        self.proxy.fault = lambda _: None
        self.assertIn(f"mirrored in s3://{self.place}/runs/s", self.train(self.data, "s", *self.flags).stderr)
        self.assertIn("fetch it first", self.run_flowrun("eval", f"s3://{self.place}/runs/s", status=2).stderr)

    def test_a_bucket_that_cannot_be_written_is_found_before_the_first_step(self):
        self.assertIn("NoSuchBucket", self.train(self.data, "r", "--set", "run.mirror=s3://none/x", status=1).stderr)
        self.assertFalse((self.folder / "r/checkpoints").exists())
        self.assertIn("run.mirror copies", self.train(self.data, f"s3://{self.place}", status=2).stderr)

    def test_a_large_file_goes_in_parts_and_a_failed_part_alone_is_sent_again(self):
        self.train(self.data, "one/r", "--stop-after", "1")
        contents = random.Random(1).randbytes(33 << 20)
        (self.folder / "one/r/notes.bin").write_bytes(contents)
        failures = ["reset", "503"]
        self.proxy.fault = lambda request: failures.pop() if "partNumber=2" in request.path and failures else None
        self.train(self.data, "one/r", *self.flags)
        self.assertEqual(sum("partNumber" in path for _, path, _ in self.proxy.requests), 5)
        self.train(self.data, "two/r", *self.flags)
        self.assertEqual((self.folder / "two/r/notes.bin").read_bytes(), contents)
