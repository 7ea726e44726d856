#!/usr/bin/env python3
"""Makes the tables and the plot of docs/performance.md: publish.py < speed.json"""

import json
import math
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

DOCS = Path(__file__).resolve().parents[2] / "docs"
WIDTH, ROW, AXIS, DOUBLING = 860, 26, 560, 34

Measure = dict[str, Any]


def duration(ns: float) -> str:
    value, unit = (ns / 1e6, "ms") if ns >= 1e6 else (ns / 1e3, "µs")
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f} {unit}"


def percentiles(side: Measure) -> str:
    return f"{duration(side['p50_ns'])} | {duration(side['p99_ns'])}"


def speed_ratio(measure: Measure) -> float:
    return float(measure["baseline"]["p50_ns"] / measure["gantry"]["p50_ns"])


def has_ratio(measure: Measure) -> bool:
    target = measure.get("target", {})
    return "against" in measure and not (target.get("p50_ns") or target.get("p99_ns"))


def verdict(measure: Measure, target: str) -> str:
    return target if measure["met"] else f"{target}: **missed**"


def ratio_row(measure: Measure) -> str:
    most, least = measure["target"].get("time_ratio"), measure["target"].get("speed_ratio")
    ratio = speed_ratio(measure)
    result = f"{1 / ratio:.3g}x the time" if most else f"{ratio:.3g}x the speed"
    target = f"at most {most:g}x" if most else f"at least {least:g}x" if least else ""
    return (
        f"| {measure['name']} | {percentiles(measure['gantry'])} | {measure['against']} "
        f"| {percentiles(measure['baseline'])} | {result} | {verdict(measure, target)} |"
    )


def service_row(measure: Measure) -> str:
    limits = [
        f"{name} under {duration(measure['target'][f'{name}_ns'])}"
        for name in ("p50", "p99")
        if measure["target"][f"{name}_ns"]
    ]
    beside = measure.get("against")
    beside = f"{beside} | {percentiles(measure['baseline'])}" if beside else " | | "
    target = verdict(measure, ", ".join(limits))
    return f"| {measure['name']} | {percentiles(measure['gantry'])} | {beside} | {target} |"


def figure_row(measure: Measure) -> str:
    target = verdict(measure, f"under {measure['most']:g}")
    return f"| {measure['name']} | {round(measure['value'], 3):.2g} {measure['unit']} | {target} |"


def table(headings: str, rows: list[str]) -> str:
    rule = " | ".join("---" for _ in headings.split("|"))
    return "\n".join([f"| {headings} |", f"| {rule} |", *rows])


def sum_measure(measure: Measure) -> Measure:
    least = measure["target"]["speed_ratio"]
    return measure | {
        "name": measure["name"].replace("reply", "f32 sum of") + ", request to reply",
        "against": "CUB, copy back and wait",
        "target": {"time_ratio": round(1 / least, 3)} if least > 1 else {"speed_ratio": least},
    }


def draw(measures: list[Measure]) -> Iterator[str]:
    bottom = ROW * (len(measures) + 1)
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + ROW}" '
        'font-family="sans-serif" font-size="12">'
    )
    yield '<rect width="100%" height="100%" fill="#fff"/>'
    for power in range(-2, 9, 2):
        x = AXIS + DOUBLING * power
        yield f'<path d="M{x} {ROW / 2}V{bottom}" stroke="{"#ddd" if power else "#222"}"/>'
        yield f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{2**power:g}x</text>'
    for row, measure in enumerate(measures, 1):
        length = DOUBLING * math.log2(speed_ratio(measure))
        colour = "#1b66c9" if measure["met"] else "#d95f02"
        y = ROW * row
        yield f'<path d="M{AXIS} {y}h{length:.1f}" stroke="{colour}" stroke-width="14"/>'
        yield f'<text x="8" y="{y + 4}">{measure["name"]} ({measure["against"]})</text>'
    yield "</svg>\n"


def main() -> None:
    results = json.load(sys.stdin)
    speed = results["speed"]
    measures = speed["measures"] + [sum_measure(each) for each in results["sums"]["measures"]]
    ratios = [each for each in measures if has_ratio(each)]
    service = [each for each in measures if "gantry" in each and not has_ratio(each)]
    figures = [each for each in measures if "value" in each]
    cuda = f"{speed['cuda'] // 1000}.{speed['cuda'] % 1000 // 10}"
    parts = [
        f"Measured on an {speed['device']} with a driver for CUDA {cuda}, in a virtual machine "
        f"of {speed['cpus']} CPUs.",
        table(
            "measure | p50 | p99 | baseline | p50 | p99 | at p50 | target",
            [ratio_row(each) for each in ratios],
        ),
        "![Gantry's speed as a multiple of each baseline's](performance.svg)",
        table(
            "measure | p50 | p99 | beside | p50 | p99 | target",
            [service_row(each) for each in service],
        ),
        table("measure | result | target", [figure_row(each) for each in figures]),
    ]
    page = DOCS / "performance.md"
    made = "\n\n".join(parts)
    between = r"(?s)(?<=<!-- from publish.py -->\n).*(?=\n<!-- end -->)"
    page.write_text(re.sub(between, lambda _: made, page.read_text()))
    (DOCS / "performance.svg").write_text("\n".join(draw(ratios)))


main()
