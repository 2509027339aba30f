"""Ratios beside their targets."""

from turns import Summary


def verdict(value: float, least: float) -> str:
    return "met" if value >= least else "MISSED"


def as_factor(times: Summary, least: float | None = None) -> str:
    target = "" if least is None else f"  target {least:g}x: {verdict(times.median, least)}"
    return f"{times.median:>6.2f}x ({times.least:.2f} to {times.most:.2f}){target}"


def as_share(share: Summary, least: float | None = None) -> str:
    target = "" if least is None else f"  target {least:.0%}: {verdict(share.median, least)}"
    return f"{share.median:>7.1%} ({share.least:.0%} to {share.most:.0%}){target}"
