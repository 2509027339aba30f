"""The wheel in new venvs, with the checkout and the conda environments out of reach."""

import functools
import http.server
import json
import os
import re
import shutil
import ssl
import subprocess
import sys
import threading

import venvs
from copies import ENVIRONMENT, PYTORCH, ROOT, WHEELS, ShellCase, for_training, only_long

sys.path.append(str(ROOT / "tools/benchmarks"))
from s3_server import BUCKET, client_variables, s3_server

TRAIN = "flowrun builtin:ssd_voc --set size=64 --set run.steps=3"
LOOP = """
model = torch.nn.Conv2d(3, 1, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
losses = []
for _, batch in zip(range(8), flowrun.Loader("builtin:ssd_voc")):
    optimizer.zero_grad()
    loss = model(torch.from_dlpack(batch["image"])).square().mean()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
assert losses[-1] < losses[0], losses
print("fed torch", torch.__version__)
"""
FLOWRUN_WORKS = """
import flowrun
images = numpy.from_dlpack(next(iter(flowrun.Loader("builtin:ssd_voc")))["image"])
print("sum", images.sum(dtype="float64"))
"""
OTHERS_WORK = """
import ctypes, os, sys
sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
assert ctypes.CDLL(sys.prefix + "/lib/libtbb.so.12", os.RTLD_GLOBAL).TBB_runtime_interface_version() == 12010
import cv2
sys.setdlopenflags(os.RTLD_NOW)
import torch
grey = numpy.full((64, 64, 3), 100, "uint8")
assert cv2.imdecode(cv2.imencode(".jpg", cv2.resize(grey, (32, 32)))[1], 1).mean() == 100
assert (torch.ones(99, 99) @ torch.ones(99, 99)).mean() == 99
"""
FORMATS = ("jpeg", "png", "webp", "bmp", "tiff", "gif", "ppm", "avif")
PICTURES = """
import pathlib, sys
from PIL import Image
for name in sys.argv[1:]:
    pathlib.Path("pictures", name).mkdir(parents=True)
    for number in range(5):
        Image.new("RGB", (48 + number, 48), (200, 100, 50)).save(f"pictures/{name}/{number}.{name}")
"""
PICTURES_GRAPH = """train = [
  { stage = "folder_reader", root = "pictures" }, { stage = "decoder" }, { stage = "resize", size = 16 },
  { stage = "batcher", size = 40 },
]"""


@functools.cache
def without_torch():
    venv = venvs.create("3.13")
    venvs.install(venv, WHEELS[0], "pillow>=11.3")
    return venv


@functools.cache
def beside(version, torch):
    venv = venvs.create(version, venvs.kept(version, torch))
    venvs.install(venv, WHEELS[0], "opencv-python-headless", "tbb==2021.1.1")
    return venv


@only_long
class Wheel(ShellCase):
    def python(self, source, words="", **variables):
        (self.folder / "script.py").write_text(source)
        return self.shell(f"python script.py {words}", **variables)

    def test_it_trains_a_pytorch_model_in_two_processes_on_the_oldest_pytorch_and_the_newest(self):
        (self.folder / "net.py").write_text(
            re.search("(?s)# net.py.*?(?=```)", (ROOT / "docs/pytorch.md").read_text())[0]
        )
        flags = "--set model=net.py:build --set size=32 --set train.trainer.ema=0.9 --set run.epochs=2 --json"
        for version, torch in (("3.10", "torch==2.6.0"), ("3.13", "torch")):
            with self.subTest(torch):
                self.use_alone(beside(version, torch))
                self.shell(f"flowrun builtin:pytorch {flags} --out {version} --replicas 2 --stop-after 3")
                launch = "python -m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
                self.assertIn(
                    '"status": "done"', self.shell(f"{launch} -m flowrun builtin:pytorch {flags} --out {version}")
                )
                self.assertIn("top1", self.shell(f"flowrun eval {version}"))

    def test_it_feeds_a_loop_beside_the_oldest_pytorch_and_the_newest(self):
        for version, torch in (("3.10", "torch==2.6.0"), ("3.13", "torch")):
            with self.subTest(torch):
                self.use_alone(beside(version, torch))
                found = re.search(r"fed torch ([0-9.]+)", self.python(f"import flowrun, torch\n{LOOP}"))[1]
                refusal = self.shell(TRAIN, status=2)
                self.assertRegex(refusal, rf"needs PyTorch .* holds {found}\n  pip install 'flowrun\[train\]'")
                self.shell("flowrun check builtin:ssd_voc --chain val")
                other = venvs.packages_of(for_training()) / "torch"
                self.assertIn("saved in", self.shell(f"{TRAIN} --out {version}", FLOWRUN_TORCH=str(other)))

    def test_it_shares_no_symbol_with_other_copies_of_its_libraries(self):
        self.use_alone(beside("3.10", "torch==2.6.0"))
        alone = re.findall("sum .*", self.python(f"import numpy\n{FLOWRUN_WORKS}"))
        for order, parts in enumerate([(FLOWRUN_WORKS, OTHERS_WORK), (OTHERS_WORK, FLOWRUN_WORKS)]):
            source = "".join(["import numpy", *parts, *parts])
            printed = self.python(source, LD_DEBUG="bindings", LD_DEBUG_OUTPUT=f"loader{order}")
            self.assertEqual(re.findall("sum .*", printed), 2 * alone)
            log = "".join(file.read_text() for file in self.folder.glob(f"loader{order}.*"))
            pairs = set(re.findall(r"binding file (\S+) \[0\] to (\S+) ", log))
            ours = {file for pair in pairs for file in pair if "/site-packages/flowrun/" in file}
            self.assertTrue(any("libtbb" in file for file in ours) and any("libopencv" in file for file in ours))
            crossing = {pair for pair in pairs if len(ours.intersection(pair)) == 1 and pair[0] != pair[1]}
            self.assertEqual({pair for pair in crossing if all("/site-packages/" in file for file in pair)}, set())
            self.assertEqual({pair for pair in crossing if "/lib/libtbb.so" in "".join(pair)}, set())

    def test_all_but_training_works_without_pytorch(self):
        self.use_alone(for_training())
        reference = self.shell("flowrun stages --markdown")
        self.use_alone(without_torch())
        self.assertEqual(self.shell("flowrun stages --markdown"), reference)
        self.assertRegex(self.shell(TRAIN, status=2), r"none is installed\n  pip install 'flowrun\[train\]'")
        self.assertIn("the model is not tried", self.shell("flowrun check builtin:ssd_voc"))
        for graph in ("ssd_voc", "mat_regression", "nmt_lstm"):
            self.shell(f"flowrun dump builtin:{graph} --out {graph}")
        self.shell("flowrun preview builtin:ssd_voc && flowrun bench builtin:ssd_voc --seconds 0.2")
        self.shell("flowrun init ~/.cache/flowrun/demo/shapes-*/ --out mine.toml && flowrun dump mine.toml --out mine")

    def test_it_reads_parquet_from_s3_with_its_extra(self):
        (self.folder / "graph.toml").write_text(PICTURES_GRAPH)
        dump = (
            """flowrun dump graph.toml --set 'train.folder_reader={{stage="parquet_reader",root="{}",split="train"}}'"""
        )
        self.use_alone(for_training())
        self.shell(dump.format("demo:rows") + " --out local", FLOWRUN_CACHE=str(self.folder / "cache"))
        (self.folder / "server").mkdir()
        server = self.enterContext(s3_server(ENVIRONMENT / "bin/weed", self.folder / "server"))
        url = server.upload(next(self.folder.glob("cache/demo/rows-??????")), f"{BUCKET}/rows")
        self.variables |= {name: value for name, value in client_variables(server.port).items() if "AWS_" in name}
        self.shell(dump.format(url) + " --out remote && diff -r local remote")
        self.use_alone(without_torch())
        self.assertIn("pip install 'flowrun[parquet]'", self.shell(dump.format(url) + " --out none", status=2))

    def test_it_decodes_every_format(self):
        self.use_alone(without_torch())
        self.python(PICTURES, " ".join(FORMATS))
        (self.folder / "graph.toml").write_text(PICTURES_GRAPH)
        source = "import flowrun, numpy\nimages = numpy.from_dlpack(next(iter(flowrun.Loader('graph.toml')))['image'])"
        colours = json.loads(self.python(f"{source}\nprint(images.mean(axis=(2, 3)).tolist())"))
        self.assertEqual(len(colours), 5 * len(FORMATS))
        for colour in colours:
            self.assertLess(max(abs(got - wanted) for got, wanted in zip(colour, (200, 100, 50), strict=True)), 3)

    def test_it_finds_pytorch_in_another_folder_of_the_path(self):
        self.use_alone(without_torch())
        (self.folder / "elsewhere").mkdir()
        (self.folder / "elsewhere/torch").symlink_to(venvs.packages_of(for_training()) / "torch")
        self.assertIn("saved in", self.shell(TRAIN, PYTHONPATH=str(self.folder / "elsewhere")))

    def test_it_runs_on_the_libraries_of_rhel_8(self):
        """The loader lies in bin/, since flowrun looks for its plugins from the file that the kernel has started."""
        system = ENVIRONMENT / "x86_64-conda-linux-gnu/sysroot/lib64"
        package = shutil.copytree(venvs.packages_of(for_training()) / "flowrun", self.folder / "flowrun")
        shutil.copy(system / "ld-2.28.so", package / "bin")
        (self.folder / "pyarrow").symlink_to(venvs.packages_of(for_training()) / "pyarrow")
        self.use()
        self.variables["FLOWRUN_TORCH"] = str(venvs.packages_of(PYTORCH) / "torch")
        self.variables["FLOWRUN_CACHE"] = str(self.folder / "cache")
        libraries = f"{system}:{os.environ['BASELINE']}/lib"
        flowrun = f"flowrun/bin/ld-2.28.so --inhibit-cache --library-path {libraries} flowrun/bin/flowrun"
        self.assertNotIn("warning", self.shell(f"LD_DEBUG=libs LD_DEBUG_OUTPUT=loader {flowrun} stages"))
        log = "".join(file.read_text() for file in self.folder.glob("loader.*"))
        self.assertIn(f"calling init: {os.environ['BASELINE']}/lib/libstdc++", log)
        self.assertEqual(re.findall(r"calling init: ((?:/usr)?/lib.*)", log), [])
        self.assertIn("saved in", self.shell(TRAIN.replace("flowrun", flowrun)))
        for graph in ("mat_regression", "nmt_lstm"):
            self.shell(f"{flowrun} dump builtin:{graph} --out {graph}")
        self.assertIn("did you mean", self.shell(f"{flowrun} builtin:ssd_voc --set train.flip.probabilty=1", status=2))

    def test_it_holds_no_path_of_the_build(self):
        files = [file for file in (venvs.packages_of(without_torch()) / "flowrun").rglob("*") if file.is_file()]
        self.assertEqual([file for file in files if bytes(ENVIRONMENT.parent) in file.read_bytes()], [])

    def test_it_trains_under_the_mpirun_of_its_extra(self):
        self.use_alone(for_training())
        flags = "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,sm"
        self.assertIn("2 processes", self.shell(f"mpirun {flags} -n 2 {TRAIN}"))

    def test_it_reaches_a_hub_over_tls(self):
        asked = []

        class EmptyHub(http.server.BaseHTTPRequestHandler):
            def do_HEAD(self):
                asked.append(self.path)
                self.send_error(404)

            do_GET = do_HEAD

            def log_message(self, *_):
                pass

        key, certificate = self.folder / "key.pem", self.folder / "certificate.pem"
        request = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        server = self.enterContext(http.server.HTTPServer(("127.0.0.1", 0), EmptyHub))
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.handle_error = lambda *_: None  # the client that does not trust it hangs up
        threading.Thread(target=server.serve_forever).start()
        self.addCleanup(server.shutdown)

        self.use_alone(for_training())
        self.variables["HF_ENDPOINT"] = f"https://127.0.0.1:{server.server_port}"
        command = "flowrun builtin:finetune --set weights=hf:some/model"
        self.assertIn("certificate", self.shell(command, status=1))
        self.assertEqual(asked, [])
        self.shell(command, status=2, SSL_CERT_FILE=str(certificate))
        self.assertIn("/some/model/", asked[0])
