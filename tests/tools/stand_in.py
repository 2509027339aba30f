"""Stands in for the programs that check-gpu starts. It computes nothing, and its clock is made up.

FAULTS lists what goes wrong. Each start is added to starts.jsonl in FOLDER, and each process that hangs to pids.
"""

import itertools
import json
import os
import signal
import struct
import sys
import time
from pathlib import Path

FOLDER = Path(os.environ["FOLDER"])
FAULTS = os.environ["FAULTS"].split()
OBJECT = "<name>circle</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"


def hang(chatters=False):
    """With a child and an orphan, both in sessions of their own, and all deaf to SIGTERM."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for is_orphan in (False, True):
        if os.fork() == 0:
            os.setsid()
            if is_orphan and os.fork() != 0:
                os._exit(0)
            break
    with (FOLDER / "pids").open("a") as pids:
        print(os.getpid(), file=pids)
    for _ in range(1200):
        if chatters:
            print("still here", flush=True)
        time.sleep(0.1)
    os._exit(1)


def work_at(rate):
    for second in itertools.count(1):
        print(json.dumps({"samples": rate * second, "seconds": second}), flush=True)
        time.sleep(0.005)


def probe(words):
    if "no_gpu" in FAULTS:
        print("there is no NVIDIA driver", file=sys.stderr)
        sys.exit(2)
    shapes = Path(os.environ["FLOWRUN_CACHE"], "demo/shapes-1")
    for name in ("JPEGImages", "Annotations"):
        (shapes / name).mkdir(parents=True)
    (shapes / "JPEGImages/a.jpg").write_bytes(b"\xff\xd8\xff\xc0" + struct.pack(">HBHH", 17, 8, 200, 300))
    (shapes / "Annotations/a.xml").write_text(f"<annotation><object>{OBJECT}</object></annotation>")
    return {"devices": [] if "--devices=cpu" in words else [{"id": "cuda:1", "name": "Mock V100"}]}


def bench(words):
    if "--same-batch" in words:
        work_at(1000)
    if "--set=run.images=jpeg" in words:
        sys.exit("nvJPEG has given up")
    if "--trainer" in words:
        work_at(960 if "builtin:resnet50" in words else 900)
    work_at(1000 if "--threads=1" in words else 1800)


def flowrun(words):
    if words[0] == "bench":
        return bench(words) if "--progress" in words else probe(words)
    if "learning_hangs" in FAULTS:
        hang(chatters=words[0] == "parity")
    if words[0] == "parity":
        loss = {"kind": "loss", "name": "loss", "difference": 1e-6, "tolerance": 2e-4}
        sides = {"first": "the CPU", "second": "another"}
        return {"same": True, "steps": 3, "first_difference": None, "largest": {"loss": loss}, **sides}
    score = 0.5 if "learns_little" in FAULTS else 0.99
    return {"step": 600, "seconds": 9, "devices": [{"id": "cuda:1"}], "metrics": {"val": {"map50": score}}}


def gpu_tests(words):
    excluded = words[-1].removeprefix("--gtest_filter=").partition("-")[2].split(":")
    for name in ("Kernel.First", "Nccl.Crashes", "Nccl.Hangs", "Training.Fails", "Training.Last"):
        if name in excluded:
            continue
        print(f"[ RUN      ] {name}", flush=True)
        if name in FAULTS and name == "Nccl.Crashes":
            os.kill(os.getpid(), signal.SIGKILL)
        if name in FAULTS and name == "Nccl.Hangs":
            hang()
        print(f"1 is not 2\n[  FAILED  ] {name} (1 ms)" if name in FAULTS else f"[       OK ] {name} (1 ms)")
    sys.exit("Training.Fails" in FAULTS)


def main(name, words):
    with (FOLDER / "starts.jsonl").open("a") as starts:
        print(json.dumps([name, *words]), file=starts)
    if name == "nvidia-smi":
        print("Mock K80, 535.1, 3.7, 11441\nMock V100, 535.1, 7.0, 32768")
    elif name == "peer":
        work_at(1200 if "--backend=inductor" in words else 600)
    else:
        print(json.dumps({"flowrun": flowrun, "gpu_tests": gpu_tests}[name](words)))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
