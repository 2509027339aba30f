"""The JSON Schema of graph files, as an editor would apply it."""

import json
import os
import subprocess
import unittest
from pathlib import Path

import jsonschema
import tomllib

ROOT = Path(__file__).parents[2]


class GraphSchema(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        schema = json.loads(subprocess.check_output([os.environ["FLOWRUN"], "stages", "--json-schema"]))
        jsonschema.Draft7Validator.check_schema(schema)
        cls.validator = jsonschema.Draft7Validator(schema)

    def test_it_takes_every_graph_of_the_project(self):
        graphs = [file for folder in ("graphs", "sdk", "tests/compat") for file in (ROOT / folder).rglob("*.toml")]
        self.assertGreater(len(graphs), 15)
        for file in graphs:
            with self.subTest(file):
                self.validator.validate(tomllib.loads(file.read_text()))

    def test_it_finds_mistakes_and_lets_unknown_stages_pass(self):
        self.assertTrue(self.validator.is_valid({"train": [{"stage": "mine", "anything": 1}]}))
        for text in (
            "run.sead = 1",
            "train = [{probability = 1}]",
            "train = [{stage = 'flip', probabilty = 1}]",
            "train = [{stage = 'flip', probability = 2}]",
            "train = [{stage = 'flip', shuffle = true}]",
            "train = [{stage = 'rotate', degrees = 5}]",
            "train = [{stage = 'trainer', model = {type = 'ssd', backbone = 'large'}}]",
            "train = [{stage = 'trainer', optimizer = {learning_rate = 'high'}}]",
        ):
            with self.subTest(text):
                self.assertFalse(self.validator.is_valid(tomllib.loads(text)))
