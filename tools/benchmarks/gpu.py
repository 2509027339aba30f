"""Checks and times flowrun on a GPU, with generated data, and writes a report in Markdown.

It exits with 0 if the chosen parts ran to their ends and nothing failed, even if a target for speed is missed; with 1
otherwise; and with 2 if there is no GPU.
"""

import argparse
import math
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import gpu_learning
import gpu_scaling
import gpu_tests
import gpu_training
import turns
from gpu_host import Host, NoGpu, survey
from gpu_processes import Failure, Interrupted, OutOfTime, Supervisor
from gpu_report import Document, Section


@dataclass(frozen=True)
class Part:
    name: str
    title: str
    minutes: float  # its limit; a program that is silent for half of that counts as hung
    run: Callable[[Host, Section], None]


SURVEY = Part("host", "The host", 2, survey)
# In the order in which they run. A new part needs only a line here.
PARTS = (
    Part("learning", "Learning, and parity with the CPU", 3, gpu_learning.run),
    Part("tests", "The GPU tests", 6, gpu_tests.run),
    Part("sanitizer", "The kernel's tests under compute-sanitizer", 4, gpu_tests.run_sanitized),
    Part("feeding", "Training from files, against a batch that stays on the GPU", 4, gpu_training.run_feeding),
    Part("peers", "Training beside PyTorch", 9, gpu_training.run_peers),
    Part("scaling", "The data path on all cores", 3, gpu_scaling.run),
)


def parse_arguments() -> argparse.Namespace:
    cores = len(turns.available_cores())
    listing = "\n".join(f"  {part.name:<11}{part.minutes} min  {part.title}" for part in PARTS)
    parser = argparse.ArgumentParser(
        prog="check-gpu",
        description=__doc__,
        epilog=f"parts, in their order and with their time limits:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, add_choice = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    names = [part.name for part in PARTS]
    add_choice("--parts", nargs="+", choices=names, metavar="PART", help="run only these")
    add_choice("--sanitizer", dest="parts", action="store_const", const=["sanitizer"], help="as --parts sanitizer")
    add("--out", type=Path, help="the report; by default gpu-report-DATE-TIME.md")
    add("--minutes", type=float, default=math.inf, help="a limit for all parts together")
    add("--part-minutes", type=float, metavar="MINUTES", help="a limit for each part, in place of its own")
    add("--threads", type=int, default=cores, help="the most cores to time speed on; by default all")
    add("--precision", choices=("float32", "fp16", "bf16"), help="for timing; by default the GPU's best")
    add("--cpu", action="store_true", help="rehearse without a GPU; the figures mean nothing")
    add("--programs", type=Path, default=turns.PROGRAMS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.out = options.out or Path(time.strftime("gpu-report-%Y%m%d-%H%M%S.md"))
    if options.out.exists() or not options.out.parent.is_dir() or not os.access(options.out.parent, os.W_OK):
        parser.error(f"{options.out} exists, or is in no folder that can be written; choose another with --out")
    if not 1 <= options.threads <= cores:
        parser.error(f"--threads must be from 1 to {cores}")
    if not options.minutes > 0 or not (options.part_minutes is None or 0 < options.part_minutes < math.inf):
        parser.error("--minutes and --part-minutes must be numbers above 0")
    return options


def run_part(part: Part, host: Host, section: Section, limit: float, seconds_left: float) -> None:
    """Whatever happens, it leaves no process behind, and the report says how it went."""
    print(f"== {part.title}", file=sys.stderr, flush=True)
    began = time.monotonic()
    host.supervisor.allow(min(limit, seconds_left), patience=limit / 2)
    section.state = "unfinished"
    section.report.save()
    try:
        part.run(host, section)
        section.state = ""
    except NoGpu:
        raise
    except Failure as failure:
        section.state = ""
        section.fail(part.title, failure)
    except OutOfTime as error:
        section.state = "cut short by --minutes" if seconds_left < limit else "TIMED OUT"
        section.add(f"**Killed** after {time.monotonic() - began:.0f} s, at the time limit. It was waiting for this:")
        section.quote(str(error))
    except Interrupted:
        section.state = "interrupted"
    except Exception:
        section.fail(part.title, Failure("the check itself has failed", traceback.format_exc().rstrip()))
    finally:
        survivors = host.supervisor.end_all()
    if survivors:
        section.fail(part.title, Failure(f"the processes {survivors} outlast SIGKILL, and may slow down what follows"))
    section.seconds = time.monotonic() - began
    section.report.save()


def check(options: argparse.Namespace, scratch: Path, report: Document) -> int:
    deadline = time.monotonic() + 60 * options.minutes
    os.environ["FLOWRUN_CACHE"] = os.environ["FLOWRUN_TEST_CACHE"] = str(scratch / "cache")
    os.environ["TMPDIR"] = str(scratch)  # for what killed programs leave behind
    if options.cpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = "none"
    (scratch / "logs").mkdir()
    supervisor = Supervisor(scratch / "logs")
    host = Host(
        supervisor,
        options.programs,
        scratch,
        options.threads,
        is_rehearsal=options.cpu,
        chosen_precision=options.precision,
        requires_sanitizer=options.parts is not None,
    )
    parts = [SURVEY, *(part for part in PARTS if options.parts is None or part.name in options.parts)]
    report.sections = [Section(report, part.name, part.title) for part in parts]
    for part, section in zip(parts, report.sections, strict=True):
        if not supervisor.stop_signal and time.monotonic() < deadline:
            run_part(part, host, section, 60 * (options.part_minutes or part.minutes), deadline - time.monotonic())
    report.save()
    if supervisor.stop_signal:
        return 128 + supervisor.stop_signal
    return int(any(section.failed or section.state for section in report.sections))


def main() -> int:
    options = parse_arguments()
    report = Document(options.out, options.cpu)
    with tempfile.TemporaryDirectory(prefix="flowrun-gpu-", ignore_cleanup_errors=True) as scratch:
        try:
            status = check(options, Path(scratch), report)
        except NoGpu as refusal:
            options.out.unlink()
            print(f"{refusal}\n  `--cpu` rehearses this check without a GPU", file=sys.stderr)
            return 2
    print(f"{report.text()}\nwritten to {options.out}")
    return status


if __name__ == "__main__":
    sys.exit(main())
