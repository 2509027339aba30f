"""A folder of stages in Python, and small graphs that use them."""

import os
import re
import subprocess
import sys
import textwrap
from unittest import mock

from cases import LoaderCase

IMPORTS = "from dataclasses import dataclass, field\nfrom pathlib import Path\nimport flowrun, numpy, os\n"


class StageCase(LoaderCase):
    def setUp(self):
        super().setUp()
        plugins = f"{self.folder}:{os.environ['FLOWRUN_PLUGIN_PATH']}"
        self.enterContext(mock.patch.dict(os.environ, FLOWRUN_PYTHON=sys.executable, FLOWRUN_PLUGIN_PATH=plugins))

    def stage(self, source):
        name = re.search(r'stage[(]"(\w+)"', source)[1]
        (self.folder / f"{name}.py").write_text(IMPORTS + textwrap.dedent(source))

    def scenes(self, node):
        reader = "{stage='voc_reader', root='demo:shapes', split='trainval'}, {stage='decoder'}"
        graph = self.folder / f"scenes{len(node)}.toml"
        graph.write_text(
            f"train = [{reader}, {{stage='resize', size=32}}, {node}, {{stage='batcher', size=4, dtype='uint8'}}]"
        )
        return graph

    def training(self, before="", after="", steps=4):
        trainer = "{stage='simulated_trainer', samples_per_second=1e6}"
        nodes = f"{{stage='numbers', count=8}}, {before} {{stage='batcher', size=2}}, {trainer}"
        graph = self.folder / "training.toml"
        graph.write_text(f"train = [{nodes}, {{stage='checkpointer'}}, {after}]\n[run]\nsteps = {steps}")
        return graph

    def start(self, *words, **options):
        command = [os.environ["FLOWRUN"], *words]
        process = self.enterContext(subprocess.Popen(command, cwd=self.folder, text=True, **options))
        self.addCleanup(process.kill)
        return process

    def run_flowrun(self, *words, status=0):
        command = [os.environ["FLOWRUN"], *words]
        finished = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=100)
        self.assertEqual(finished.returncode, status, finished.stderr)
        return finished
