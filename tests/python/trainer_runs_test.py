"""Runs of `pytorch_trainer`: on several replicas, stopped and killed, failing, and opened by others."""

import json
import os
import random
import re
import runpy
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from trainer_cases import TrainerCase, slow


class Runs(TrainerCase):
    def test_two_processes_have_the_losses_of_a_plain_loop_also_in_an_uneven_batch(self):
        self.model()
        self.graph("optimizer={type='sgd', learning_rate=0.1, momentum=0.9}, weights='first.safetensors', ema=0.5")
        net = runpy.run_path(str(self.folder / "net.py"))["build"](3)
        from safetensors.torch import save_file

        save_file({f"module.{name}": it for name, it in net.state_dict().items()}, self.folder / "first.safetensors")
        self.assertNotIn("depends on", self.train("two", "--replicas", "2").stderr)
        optimizer = torch.optim.SGD(net.parameters(), 0.1, 0.9)
        average = {name: it.clone() for name, it in net.state_dict().items()}
        batches = self.dump(self.folder / "g.toml", 10)
        self.assertEqual([len(batch["keys"]) for batch in batches[:3]], [7, 7, 1])
        for step, (batch, line) in enumerate(zip(batches, self.steps("two"), strict=True), 1):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(net(batch["image"]), batch["labels"])
            loss.backward()
            optimizer.step()
            self.assertAlmostEqual(line["loss"] / loss.item(), 1, delta=1e-3)
            average = {
                name: it.lerp(average[name], min(0.5, step / (step + 9))) for name, it in net.state_dict().items()
            }
        torch.testing.assert_close(self.saved("two", "raw"), dict(net.state_dict()))

        self.run_flowrun("export", "two", "--out", "net.safetensors")
        net.load_state_dict(load_file(self.folder / "net.safetensors"))
        torch.testing.assert_close(dict(net.state_dict()), average)
        (validation,) = self.dump(self.folder / "g.toml", 1, "--chain", "val")
        loss = torch.nn.functional.cross_entropy(net(validation["image"]), validation["labels"]).item()
        summary = json.loads((self.folder / "two/summary.json").read_text())
        self.assertAlmostEqual(summary["metrics"]["val"]["loss"], loss, places=5)

    def test_the_code_of_anothers_run_is_executed_only_if_it_is_trusted(self):
        self.model("open('executed', 'w').close()")
        self.graph(steps=1)
        with mock.patch.dict(os.environ, FLOWRUN_CACHE=str(self.folder / "theirs")):
            self.train("run")
        (self.folder / "executed").unlink()
        (self.folder / "net.py").unlink()
        with mock.patch.dict(os.environ, FLOWRUN_CACHE=str(self.folder / "ours")):
            self.assertRegex(self.run_flowrun("predict", "run", "data/a", status=2).stderr, r"net.py\n.*--trust")
            self.assertFalse((self.folder / "executed").exists())
            self.assertEqual(self.run_flowrun("predict", "run", "data/a", "--trust").stdout.count('"classes"'), 5)

    @slow
    def test_trust_covers_what_is_called_and_ones_own_runs_need_none(self):
        self.model()
        self.graph(steps=1)
        self.train("run")
        self.run_flowrun("eval", "run")
        graph = self.folder / "run/graph.toml"
        graph.write_text(graph.read_text().replace(":build", ":Net"))
        self.assertIn("--trust", self.run_flowrun("eval", "run", status=2).stderr)
        self.run_flowrun("eval", "run", "--set", "train.trainer.model=net.py:build")

    @slow
    def test_a_change_in_an_imported_file_makes_another_run(self):
        self.model("from parts.sizes import WIDTH")
        self.graph(steps=1)
        (self.folder / "parts").mkdir()
        for width in (1, 2):
            (self.folder / "parts/sizes.py").write_text(f"WIDTH = {width}")
            self.run_flowrun("g.toml")
        runs = list((self.folder / "runs").iterdir())
        self.assertEqual(len(runs), 2)
        shutil.rmtree(self.folder / "parts")
        self.run_flowrun("eval", runs[0])

    @slow
    def test_one_and_two_processes_and_parts_have_the_same_losses(self):
        self.model("""
            def loss(self, logits, batch):
                weights = 1.0 + batch["labels"]
                losses = nn.functional.cross_entropy(logits, batch["labels"], reduction="none")
                return (weights * losses).sum(), weights.sum()

            def metrics(self, logits, batch):
                return {"largest": logits.amax(1), "mean_logit": logits.mean()}
        """)
        self.graph("clip_norm=0.5")
        self.train("one")
        self.assertNotIn(
            "depends on", self.train("two", "--replicas", "2", "--set", "train.trainer.accumulate=2").stderr
        )
        self.assert_same_losses("two", "one")
        for name in ("largest", "mean_logit", "gradient_norm"):
            self.assertAlmostEqual(self.steps("one")[-1][name], self.steps("two")[-1][name], places=4)

    @slow
    def test_synchronised_batch_norm_is_that_of_one_replica_even_if_one_has_no_sample(self):
        self.model()
        self.graph("arguments={norm=true}, batch_norm='sync', optimizer={type='sgd', learning_rate=0.1}")
        self.train("one")
        self.assertNotIn("depends on", self.train("two", "--replicas", "2").stderr)
        self.assert_same_losses("two", "one", 1e-5)
        # The bias before a BatchNorm has no gradient, and moves by rounding errors alone.
        torch.testing.assert_close(self.saved("two"), self.saved("one"), rtol=1e-4, atol=5e-5)

    @slow
    def test_it_says_at_the_start_what_depends_on_the_replicas(self):
        self.model("def loss(self, logits, batch): return nn.functional.cross_entropy(logits, batch['labels'])")
        self.graph("arguments={norm=true, dropout=0.5}", steps=1)
        said = self.train("run", "--replicas", "2").stderr.partition("training in")[0]
        self.assertRegex(said, "(?s)depends on the number of replicas.*random numbers.*a mean.*BatchNorm")

    def kill_ten_times(self, *flags):
        self.model("def forward(self, images): __import__('time').sleep(0.01); return super().forward(images)")
        self.graph("arguments={norm=true, dropout=0.3}, ema=0.9, schedule={type='cosine'}", steps=150, batch=6)
        self.train("whole", *flags)
        chance, log = random.Random(1), self.folder / "killed/metrics.jsonl"
        for kill in range(10):
            process = self.start("g.toml", "--out", "killed", *flags, stderr=subprocess.DEVNULL)
            while not log.exists() or log.read_bytes().count(b"\n") < 9 * (kill + 1):
                self.assertIsNone(process.poll())
                time.sleep(0.005)
            time.sleep(chance.uniform(0, 0.02))
            process.kill()
            self.assertEqual(process.wait(), -signal.SIGKILL)
        self.assertIn("resuming after step", self.train("killed", *flags).stderr)
        self.assert_same_bits("killed", "whole", ("model", "raw", "optimizer"))

    @slow
    def test_after_ten_kills_the_weights_have_the_same_bits(self):
        self.kill_ten_times()

    @slow
    def test_also_on_two_processes(self):
        self.kill_ten_times("--replicas", "2")

    @slow
    def test_stopping_the_parent_saves_and_leaves_no_process(self):
        self.model("print('process', __import__('os').getpid())")
        self.graph(steps=10**6)
        process = self.start(
            "g.toml", "--out", "run", "--replicas", "2", stderr=subprocess.PIPE, start_new_session=True
        )
        said = ""
        while "step 1/" not in said:
            said += process.stderr.readline() or self.fail(said)
        os.killpg(process.pid, signal.SIGINT)
        self.assertEqual(process.wait(60), 128 + signal.SIGINT)
        state = json.loads((self.folder / "run/checkpoints/last/state.json").read_text())
        self.assertEqual(state["attributes"]["report"]["step"], self.steps("run")[-1]["step"])
        others = re.findall(r"process (\d+)", said)
        self.assertEqual([os.path.exists(f"/proc/{other}") for other in others], [False, False])

    @slow
    def test_it_starts_a_process_for_each_simulated_gpu_of_pytorch_that_the_batch_is_large_enough_for(self):
        self.model()
        self.graph(batch=32, steps=2)
        python = self.folder / "python"
        python.write_text(
            f'#!/bin/sh\nexec {sys.executable} -u {Path(__file__).with_name("simulated_devices.py")} "$@"'
        )
        python.chmod(0o755)
        with mock.patch.dict(os.environ, FLOWRUN_PYTHON=str(python)):
            said = self.train("run", "--devices", "auto").stderr
        self.assertIn("auto takes 2 of 3 GPUs", said)
        self.assertEqual(sorted(re.findall(r"rank (\d) has (\S+)", said)), [("0", "cuda:0"), ("1", "cuda:1")])

    @slow
    def test_under_torchrun_it_has_the_bits_of_two_replicas(self):
        self.model()
        self.graph("arguments={norm=true, dropout=0.3}")
        self.train("alone", "--replicas", "2")
        launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
        self.python(*launcher, "--no-python", os.environ["FLOWRUN"], "g.toml", "--out", "launched")
        self.assert_same_bits("launched", "alone")

    @slow
    def test_a_step_that_is_not_finite_is_named_and_can_be_skipped(self):
        self.model("""
            def forward(self, images):
                return super().forward(images * (torch.nan if len(images) == 1 and self.training else 1))
        """)
        self.graph("arguments={norm=true}")
        said = self.train("stops", "--replicas", "2", status=1).stderr
        self.assertRegex(
            said, r"at step 3: the loss is not finite, first in the input of the layer 0, with 1 sample: \w"
        )
        self.assertEqual(len(self.steps("stops")), 2)
        self.train("skips", "--set", "train.trainer.skip_non_finite=1")
        self.assertEqual([line["step"] for line in self.steps("skips") if line.get("skipped")], [3, 6, 9])
        self.assertTrue(all(tensor.isfinite().all() for tensor in self.saved("skips").values()))

    @slow
    def test_the_failure_of_one_replica_is_what_the_run_reports(self):
        for statement, message in ("1 / 0", "(?s)ZeroDivisionError.*net.py"), ("__import__('os').abort()", "signal 6"):
            self.model(f"""
                calls = 0
                def forward(self, images):
                    self.calls += 1
                    if self.calls == 5 and torch.distributed.get_rank() == 1:
                        {statement}
                    return super().forward(images)
            """)
            self.graph(batch=5)
            self.assertRegex(self.train(message[-2:], "--replicas", "2", status=1).stderr, message)

    @slow
    def test_a_replica_that_cannot_start_ends_the_others(self):
        self.model("def _apply(self, *arguments): __import__('os').mkdir('taken'); return super()._apply(*arguments)")
        self.graph()
        self.assertIn("FileExistsError", self.train("run", "--replicas", "2", status=1).stderr)

    @slow
    def test_a_loss_that_ignores_mixed_labels_is_refused(self):
        self.model("def loss(self, logits, batch): return nn.functional.cross_entropy(logits, batch['labels'])")
        self.graph(between="{stage='mixup'},")
        self.assertIn("mixed_share", self.train("run", status=2).stderr)

    @slow
    def test_both_trainers_agree_under_parity_in_either_order(self):
        self.graph("optimizer={layer_decay=0.9}, freeze=['conv1', 'bn1'], weights=''", "timm:resnet18", size=64)
        own = "{stage='trainer', model='classifier', optimizer={layer_decay=0.9}, freeze=['conv1', 'bn1']}"
        result = json.loads(
            self.run_flowrun("parity", "g.toml", "--json", "--steps=2", f"--against=train.trainer={own}").stdout
        )
        self.assertGreater(result["largest"]["layer"]["compared"], 30)
        self.assertIn("update", result["largest"])
        other = "{stage='pytorch_trainer', model='torchvision:resnet18', weights=''}"
        flags = [
            "--steps=2",
            "--set=train.trainer={stage='trainer', model='classifier'}",
            f"--against=train.trainer={other}",
        ]
        self.run_flowrun("parity", "g.toml", *flags)

    @slow
    def test_check_and_profile_time_the_model(self):
        self.model()
        self.graph()
        self.assertIn("took a step", self.run_flowrun("check", "g.toml").stdout)
        profile = self.run_flowrun("profile", "g.toml", "--seconds", "1", "--json").stdout
        self.assertEqual(json.loads(profile)["exchange"]["gradient_bytes"], 4 * (4 * 27 + 4 + 16 * 3 + 3))

    @slow
    def test_a_compiled_model_has_the_same_losses_and_names(self):
        self.model()
        self.graph(batch=5)
        self.train("eager")
        self.train("compiled", "--set", "train.trainer.compile=true", "--replicas", "2")
        self.assert_same_losses("compiled", "eager")
        self.assertEqual(self.saved("compiled").keys(), self.saved("eager").keys())

    @slow
    def test_an_export_states_the_models_own_normalisation(self):
        self.model("normalization = (0.5, 0.25)")
        self.graph(steps=1)
        self.train("run")
        self.run_flowrun("export", "run", "--out", "net.safetensors")
        with safe_open(self.folder / "net.safetensors", "pt") as file:
            self.assertEqual(json.loads(file.metadata()["normalization"]), {"mean": [127.5] * 3, "std": [63.75] * 3})
