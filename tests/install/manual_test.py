"""Runs the commands, graphs and programs that the README and the guides show, on generated data.

Training stops after two steps, and `profile` after a second. `init` fetches no weights.
"""

import json
import os
import re
import shlex
from pathlib import Path

import tomllib
from copies import ENVIRONMENT, LONG, PYTORCH, ROOT, TOP, ShellCase, usual
from venvs import packages_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# .ci/run and this folder's other tests do the like of these, or they need a network or a cluster.
DONE_ELSEWHERE = re.compile(r"(tools/(test|wheel)|tests/|pip |cmake --install|srun |sbatch )")

SHIM = """#!/bin/bash
case $1 in
  *.toml | builtin:*) set -- "$@" --stop-after 2 ;;
  profile) set -- "$@" --seconds 1 ;;
  init) export HF_HUB_OFFLINE=1 ;;
  parity) set -- "$@" --set size=64 ;;
esac
exec "{program}" "$@"
"""

PROPS = """
ln -s {root}/graphs graphs && ln -s graphs/ssd_voc.toml GRAPH
ln -s {demo}/exports-*/coco FOLDER && ln -s FOLDER/val/val_000.jpg photo.jpg
for split in train val; do
  ln -s {demo}/phrases-*/$split.source $split.de && ln -s {demo}/phrases-*/$split.target $split.en
done
ln -s val.de test.de && ln -s val.en test.en && ln -s {demo}/shapes-* VOC
mkdir tools runs && ln -s {top}/shims/flowrun tools/run
for run in RUN runs/first runs/second; do cp -a {top}/RUN $run; done
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {as_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


class Manual(ShellCase):
    def setUp(self):
        super().setUp()
        self.use(TOP / "shims", usual()[0])
        self.variables |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "OMPI_MCA_pml": "ob1"}
        self.variables |= {"OMPI_MCA_btl": "self,sm", "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"}
        if not LONG:  # the wheel's command knows its Python
            self.variables["FLOWRUN_PYTHON"] = str(ENVIRONMENT / "bin/python")
        if (TOP / "shims").exists():
            return
        (TOP / "shims").mkdir()
        (TOP / "shims/flowrun").write_text(SHIM.format(program=usual()[0] / "flowrun"))
        (TOP / "shims/flowrun").chmod(0o755)
        self.shell(f"flowrun builtin:ssd_voc --set size=64 --set 'val.evaluator.every=1 step' --out {TOP}/RUN")
        self.shell("flowrun dump builtin:nmt_lstm --out dumped && flowrun stages coco_reader --verify")

    def enter(self, page):
        self.folder = TOP / "pages" / page.stem
        if not self.folder.exists():
            self.folder.mkdir(parents=True)
            self.shell(PROPS.format(root=ROOT, top=TOP, demo=TOP / ".cache/flowrun/demo"))
            for text in blocks(page, "python"):
                if named := re.match(r"# (\w+[.]py)\n", text):
                    (self.folder / named[1]).write_text(text)

    def test_commands(self):
        count = 0
        for page in PAGES:
            for command in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
                if DONE_ELSEWHERE.match(command) or command.startswith("torchrun"):
                    continue
                count += 1
                with self.subTest(page=page.name, command=command):
                    self.enter(page)
                    if "cuda" in command.split("#")[0]:
                        self.assertRegex(self.shell(command, status=2), "has no CUDA|no NVIDIA driver|leaves no GPU")
                    else:
                        self.shell(command)
        self.assertGreater(count, 30)

    def test_graphs_and_parts_of_graphs(self):
        graphs = [(page, text) for page in PAGES for text in blocks(page, "toml")]
        self.assertGreater(len(graphs), 8)
        for number, (page, text) in enumerate(graphs):
            with self.subTest(page=page.name, graph=text):
                table = tomllib.loads(text)
                if "extends" in table or "batcher" in text:
                    (self.folder / "g.toml").write_text(text)
                    self.shell(f"flowrun dump g.toml --out {number}")
                    continue
                places = {
                    "trainer": ("trainer", {}),
                    "pytorch_trainer": ("trainer", {}),
                    "pack_reader": ("voc_reader", {}),
                    "parquet_reader": ("voc_reader", {}),
                }
                sets = [f"train.trainer.{key}={as_toml(value)}" for key, value in table.items() if key != "train"]
                for node in table.get("train", []):
                    name, place = places.get(node["stage"], (node["stage"], {"after": "all_reduce"}))
                    sets.append(f"train.{name}={as_toml(node | place)}")
                self.shell(shlex.join(["flowrun", "draw", "builtin:ssd_voc", *(f"--set={each}" for each in sets)]))

    def test_cpp_and_cmake_are_those_of_the_examples(self):
        sources = "".join(file.read_text() for file in (ROOT / "sdk/examples").glob("*/*"))
        shown = [text for page in PAGES for text in blocks(page, "(?:cpp|cmake)")]
        self.assertGreater(len(shown), 2)
        for text in shown:
            self.assertIn(text, sources)

    def test_the_python_guide(self):
        page = ROOT / "docs/python.md"
        self.enter(page)
        (self.folder / "train.py").write_text("\n".join(blocks(page, "python")))
        self.use(TOP / "shims", PYTORCH / "bin")
        if not LONG:  # as install.md says for an installation by CMake
            self.variables["LD_PRELOAD"] = str(ENVIRONMENT / "lib/libstdc++.so.6")
        packages = f"{usual()[1]}:{packages_of(Path(os.environ['WITH_NUMPY']))}"
        self.assertIn("top-1", self.shell("python train.py", PYTHONPATH=packages))
        (launch,) = [line for text in blocks(page, "sh") for line in text.splitlines() if line.startswith("torchrun")]
        self.assertIn("top-1", self.shell(launch, PYTHONPATH=packages, PET_LOCAL_ADDR="127.0.0.1"))

    def test_links_lead_somewhere(self):
        for page in PAGES:
            prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
            for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
                with self.subTest(page=page.name, link=f"{target}#{anchor}"):
                    file = page.parent / target if target else page
                    self.assertTrue(file.exists())
                    if anchor:
                        titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
                        self.assertIn(anchor, [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in titles])
