"""flowrun.DataLoader in whole programs, each of which has to import PyTorch again."""

import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

import flowrun
import torch
from dataloader_cases import DataLoaderCase, seed_all, write_photos
from torchvision import transforms
from torchvision.datasets import ImageFolder

GUIDE = Path(__file__).parents[2] / "docs/dataloader.md"

LIGHTNING = """
import sys
import flowrun, pytorch_lightning as lightning, torch
from dataloader_cases import Draws

class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1, dtype=torch.float64)

    def training_step(self, batch):
        assert type(self.trainer.train_dataloader) is flowrun.DataLoader
        with open(f"{sys.argv[1]}.{self.global_rank}", "a") as file:
            print(batch.tolist(), file=file)
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())

    def train_dataloader(self):
        return flowrun.DataLoader(Draws(24), 4, shuffle=True, num_workers=1)

for name, checkpoint in ("whole", None), ("within", "whole/step=4.ckpt"), ("between", "whole/step=6.ckpt"):
    sys.argv[1:] = [name]
    saver = lightning.callbacks.ModelCheckpoint(name, "{step}", every_n_train_steps=2, save_top_k=-1)
    lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", max_epochs=3, callbacks=saver, logger=False
    ).fit(Recorder(), ckpt_path=checkpoint)
"""


@unittest.skipUnless(os.environ.get("FLOWRUN_LONG"), "slow; set FLOWRUN_LONG=1")
class Programs(DataLoaderCase):
    def python(self, text, *launcher):
        (self.folder / "train.py").write_text(text)
        variables = {**os.environ, "PYTHONPATH": f"{Path(__file__).parent}:{os.environ.get('PYTHONPATH', '')}"}
        command = [sys.executable, "-B", *launcher, "train.py"]
        finished = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True, timeout=300)
        self.assertEqual(finished.returncode, 0, finished.stderr)
        return finished.stdout

    def test_lightning_shards_it_and_resumes_it_on_two_ranks(self):
        self.python(
            LIGHTNING, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"
        )
        for rank in (0, 1):
            whole, within, between = (
                (self.folder / f"{name}.{rank}").read_text().splitlines() for name in ("whole", "within", "between")
            )
            self.assertEqual((len(set(whole)), within, between), (9, whole[4:], whole[6:]))

    def test_the_guides_program_runs(self):
        write_photos(self.folder / "photos")
        output = self.python("".join(re.findall(r"^```python\n(.*?)^```", GUIDE.read_text(), re.MULTILINE | re.DOTALL)))
        self.assertRegex(output, "native thread(?s:.*)for data")

    def test_spawned_workers_give_the_same_batches(self):
        write_photos(self.folder)
        dataset = ImageFolder(self.folder, transforms.Compose([transforms.RandomCrop(64), transforms.ToTensor()]), int)
        found = []
        for method in ("fork", "spawn", "forkserver"):
            seed_all(0)
            found.append(list(flowrun.DataLoader(dataset, 4, True, num_workers=1, multiprocessing_context=method)))
        torch.testing.assert_close(found[1:], found[:1] * 2, rtol=0, atol=0)
