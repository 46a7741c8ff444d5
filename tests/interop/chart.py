"""Draws throughput against latency as SVG, from reports of `heddle-loadtest compare --workload plain --json`."""

import argparse
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 720, 400, 70, 170, 20, 50
COLOURS = {"hadoop": "#b45309", "heddle": "#1d4ed8"}
DASHES = ("none", "6 4")

Point = tuple[float, float]


@dataclass
class Axis:
    """Logarithmic, over whole powers of ten."""

    values: list[float]
    start: int
    end: int

    def powers(self) -> range:
        return range(math.floor(math.log10(min(self.values))), math.floor(math.log10(max(self.values))) + 2)

    def place(self, value: float) -> float:
        powers = self.powers()
        return round(self.start + (self.end - self.start) * (math.log10(value) - powers[0]) / (len(powers) - 1), 1)


def points(run: dict[str, Any]) -> list[Point]:
    measured = [window for window in run["windows"] if window["allocations_per_second"] > 0]
    return [(window["allocations_per_second"], window["heartbeat_latency_ms"]["p99"]) for window in measured]


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>'


def grid(across: Axis, up: Axis) -> list[str]:
    parts = []
    for value in (10**power for power in across.powers()):
        x = across.place(value)
        parts += [f'<path d="M{x} {up.start}V{up.end}" stroke="#ddd"/>', text(x, up.start + 18, f"{value:,}")]
    for value in (10**power for power in up.powers()):
        y = up.place(value)
        parts += [f'<path d="M{LEFT} {y}H{across.end}" stroke="#ddd"/>', text(LEFT - 6, y + 4, f"{value:,}", "end")]
    title = text(-(up.start + up.end) / 2, 16, "Heartbeat latency, 99th percentile, ms")
    parts += [f'<g transform="rotate(-90)">{title}</g>']
    return [*parts, text((LEFT + across.end) / 2, HEIGHT - 8, "Containers that AMs received, a second")]


def draw(comparisons: list[dict[str, Any]]) -> str:
    lines = [
        (f"{name.title()}, {both['scheduler'].title()}", colour, dashes, points(both[name]))
        for name, colour in COLOURS.items()
        for both, dashes in zip(comparisons, DASHES, strict=False)
    ]
    across = Axis([x for *_, line in lines for x, _ in line], LEFT, WIDTH - RIGHT)
    up = Axis([y for *_, line in lines for _, y in line], HEIGHT - BOTTOM, TOP)
    parts = ['<rect width="100%" height="100%" fill="white"/>', *grid(across, up)]
    for row, (title, colour, dashes, line) in enumerate(lines):
        placed, key_y = [(across.place(x), up.place(y)) for x, y in line], TOP + 10 + 22 * row
        path = "M" + "L".join(f"{x} {y}" for x, y in placed) + f"M{across.end + 12} {key_y}h28"
        parts += [f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"/>']
        parts += [f'<circle cx="{x}" cy="{y}" r="3.5" fill="{colour}"/>' for x, y in placed]
        parts += [text(across.end + 46, key_y + 4, title, "start")]
    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13"'
    return "\n".join([f"<svg {frame}>", *parts, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, nargs=2, help="one for each scheduler")
    print(draw([json.loads(path.read_bytes()) for path in parser.parse_args().reports]))


if __name__ == "__main__":
    main()
