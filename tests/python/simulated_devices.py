"""As FLOWRUN_PYTHON, it gives `pytorch_trainer` three simulated GPUs, for which the CPU computes."""

import importlib
import runpy
import sys

import_module = importlib.import_module


def import_and_simulate(name, package=None):
    module = import_module(name, package)
    if name == "flowrun.training.link":
        calls = import_module("flowrun.training.calls").Calls
        devices = [{"name": "Simulated", "identity": str(number), "type": 2, "capability": 8.0} for number in range(3)]
        calls.list_devices = lambda self, tensors: {"devices": devices}
        really_open = calls.open

        def open_on_the_cpu(self, tensors, settings):
            print(f"rank {settings['rank']} has {settings['device']}\n", end="")
            really_open(self, tensors, {**settings, "device": "cpu"})

        calls.open = open_on_the_cpu
    return module


importlib.import_module = import_and_simulate
sys.argv = sys.argv[2:]
runpy.run_path(sys.argv[0], run_name="__main__")
