#!/usr/bin/env python3
"""Draws the sweep of bench-reduce: plot.py < reduce.json > docs/reduce-sweep.svg"""

import json
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

WIDTH, HEIGHT = 860, 360
TOP, BOTTOM = 64, 316
PANEL_WIDTH = 340
SIDES = {"baseline": "#d95f02", "gantry": "#1b66c9"}

Measure = dict[str, Any]


@dataclass(frozen=True)
class Panel:
    """Sizes across and `ticks` upwards. Sizes are on a logarithmic scale."""

    title: str
    left: int
    sizes: list[int]
    ticks: list[int]
    logarithmic: bool

    def x(self, size: int) -> float:
        span = math.log(self.sizes[-1] / self.sizes[0])
        return self.left + PANEL_WIDTH * math.log(size / self.sizes[0]) / span

    def y(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        share = math.log(value / low, high / low) if self.logarithmic else value / high
        return BOTTOM - (BOTTOM - TOP) * share

    def frame(self) -> Iterator[str]:
        yield text(self.left, TOP - 12, self.title)
        for tick in self.ticks:
            yield line([(self.left, self.y(tick)), (self.left + PANEL_WIDTH, self.y(tick))], "#ddd")
            yield text(self.left - 8, self.y(tick) + 4, f"{tick:,}", anchor="end")
        for size in self.sizes[::5]:
            yield line([(self.x(size), TOP), (self.x(size), BOTTOM)], "#ddd")
            yield text(self.x(size), BOTTOM + 20, size_name(size), anchor="middle")

    def curve(self, values: list[float], colour: str) -> str:
        points = zip(map(self.x, self.sizes), map(self.y, values), strict=True)
        return line(list(points), colour, width=2)


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#222") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def line(points: list[tuple[float, float]], colour: str, width: int = 1) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def size_name(size: int) -> str:
    power = (size.bit_length() - 1) // 10
    return f"{size >> 10 * power} {['B', 'KiB', 'MiB', 'GiB'][power]}"


def draw(device: str, baseline: str, sweep: list[Measure]) -> Iterator[str]:
    sizes = [measure["bytes"] for measure in sweep]
    times = {side: [measure[side]["p50_ns"] / 1000 for measure in sweep] for side in SIDES}
    rates = {
        side: [size / time / 1000 for size, time in zip(sizes, times[side], strict=True)]
        for side in SIDES
    }
    decades = math.ceil(math.log10(max(map(max, times.values()))))
    fastest = math.ceil(max(map(max, rates.values())))
    time_panel = Panel("GPU time, µs", 64, sizes, [10**n for n in range(decades + 1)], True)
    rate_panel = Panel("GB/s", 490, sizes, list(range(0, fastest + 500, 500)), False)

    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        'font-family="sans-serif" font-size="13">'
    )
    yield f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>'
    yield text(time_panel.left, 24, f"Sum of f32, {device}")
    yield text(rate_panel.left, 24, "Gantry", colour=SIDES["gantry"])
    yield text(rate_panel.left + 70, 24, baseline, colour=SIDES["baseline"])
    for panel, values in (time_panel, times), (rate_panel, rates):
        yield from panel.frame()
        for side, colour in SIDES.items():
            yield panel.curve(values[side], colour)
    yield "</svg>"


def main() -> None:
    report = json.load(sys.stdin)
    sweep = [measure for measure in report["measures"] if measure["name"].startswith("sweep ")]
    if len(sweep) < 2:
        sys.exit("plot.py: the report has no sweep; run bench-reduce without a pattern")
    print("\n".join(draw(report["device"], report["baseline"], sweep)))


if __name__ == "__main__":
    main()
