"""Small graphs on generated data, and their batches as `flowrun dump` writes them."""

import json
import os
import struct
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

import torch

TYPES = {
    "BF16": torch.bfloat16,
    "F16": torch.float16,
    "F32": torch.float32,
    "F64": torch.float64,
    "I16": torch.int16,
    "I64": torch.int64,
    "U16": torch.uint16,
    "U8": torch.uint8,
}


def read_batch(file):
    data = bytearray(file.read_bytes())
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:start])
    batch = {"keys": json.loads(header.pop("__metadata__")["keys"])}
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        values = torch.frombuffer(data[start + begin : start + end], dtype=TYPES[entry["dtype"]])
        batch[name] = values.reshape(entry["shape"])
    return batch


def keys_of(batches):
    return [batch["keys"] for batch in batches]


class LoaderCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def numbers(self, count, size, between="", reader="shuffle=true"):
        """A graph whose samples have their `index`."""
        chain = f"[{{stage='numbers', count={count}, {reader}}}, {between} {{stage='batcher', size={size}}}]"
        (self.folder / "g.toml").write_text(f"train = {chain}\nval = {chain}")
        return self.folder / "g.toml"

    def dump(self, graph, count, *flags):
        out = Path(tempfile.mkdtemp(dir=self.folder))
        command = [os.environ["FLOWRUN"], "dump", graph, "--batches", str(count), "--out", out, *flags]
        finished = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(finished.returncode, 0, finished.stderr)
        return [read_batch(file) for file in sorted(out.iterdir())]

    def script(self, text):
        (self.folder / "script.py").write_text(textwrap.dedent(text))
        return self.folder / "script.py"

    def python(self, *words, interpreter=sys.executable):
        finished = subprocess.run([interpreter, *words], cwd=self.folder, capture_output=True, text=True, timeout=200)
        self.assertEqual(finished.returncode, 0, finished.stderr)
        return finished.stdout

    def assert_same(self, batches, expected):
        self.assertEqual(keys_of(batches), keys_of(expected))
        for batch, other in zip(batches, expected, strict=True):
            self.assertEqual(batch.keys(), other.keys())
            for name in batch.keys() - {"keys"}:
                self.assertTrue(torch.equal(batch[name], other[name]), name)
