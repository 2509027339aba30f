"""The README's first graph trains to its mAP, and the GPU computes the steps that the CPU does."""

from gpu_host import Host
from gpu_processes import Failure
from gpu_report import Section, table

GRAPH = "builtin:ssd_voc"
LEAST_MAP = 0.95  # a CPU reaches 0.999


def train(host: Host, section: Section) -> None:
    # On a GPU the devices are left to flowrun, as in the README.
    flags = ["--devices=cpu", "--set=size=64", "--set=run.steps=8"] if host.is_rehearsal else []
    program = host.supervisor.run([host.flowrun, GRAPH, *flags, "--out", host.scratch / "run", "--json"])
    summary = program.report()
    score = summary["metrics"]["val"]["map50"]
    devices = ", ".join(device["id"] for device in summary["devices"])
    run = f"{summary['step']} steps on {devices or 'the CPU'}, in {summary['seconds']:.0f} s"
    row = (run, f"{score:.3f}", f"at least {LEAST_MAP}", section.judge(score >= LEAST_MAP))
    section.add(table((f"{GRAPH}, on generated shapes", "mAP@0.5", "target", ""), [row]))
    if not host.is_rehearsal and (not devices or score < LEAST_MAP):
        raise program.failure("it has not learnt the shapes" if devices else "it did not use the GPU")


def compare(host: Host, section: Section) -> None:
    other = ["--set=size=64", "--against=run.replicas=2"]
    if not host.is_rehearsal:
        other = [f"--against=run.devices={host.device}"]
    first = ["--devices=cpu", "--replicas=1", "--set=train.trainer.tf32=false"]
    program = host.supervisor.run([host.flowrun, "parity", GRAPH, *first, *other, "--json"], statuses=(0, 1))
    result = program.report()
    differences = [*result["largest"].values(), *filter(None, [result["first_difference"]])]
    rows = [
        (
            each["kind"],
            each["name"],
            "not finite" if each["difference"] is None else f"{each['difference']:.2g}",
            f"at most {each['tolerance']:.2g}",
            "MISSED" if each is result["first_difference"] else "met",
        )
        for each in differences
    ]
    section.add(
        f"`flowrun parity` compares {result['steps']} steps, without TF32.",
        f"- First: {result['first']}.\n- Second: {result['second']}.",
        table(("kind", "in", "largest difference", "target", ""), rows),
    )
    if not result["same"]:
        raise program.failure("the set-ups differ by more than rounding explains")


def run(host: Host, section: Section) -> None:
    for subject, check in (("Training", train), ("Parity", compare)):
        try:
            check(host, section)
        except Failure as failure:
            section.fail(subject, failure)
