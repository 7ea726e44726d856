"""The figures of python/latency.py."""

from .form import UNEVEN, Report, speed, table

SIDES = {"gantry": "Gantry", "gantry, prepared": "prepared", "cupy": "CuPy", "torch": "PyTorch"}


def cell(figure: Report | None) -> str:
    if figure is None:
        return ""
    micro = figure["median_us"]
    return f"{micro / 1e6:.2f} s" if micro >= 1e5 else f"{micro:.1f} µs"


def row(task: str, figures: Report) -> list[str]:
    ratio = figures["cupy"]["median_us"] / figures["gantry"]["median_us"]
    mark = "" if task.startswith("a new process") else UNEVEN
    return [task, *(cell(figures.get(side)) for side in SIDES), speed(ratio) + mark]


def release(version: str) -> str:
    return ".".join(version.split(".")[:2])


def section(run: Report) -> list[str]:
    versions = run["versions"]
    return [
        f"Measured on an {run['device']}, with Python {release(run['python'])}, CuPy "
        f"{release(versions['cupy'])} and PyTorch {release(versions['torch'])}.",
        table(
            ["call", *SIDES.values(), "speed beside CuPy"],
            (row(task, figures) for task, figures in run["results"].items()),
        ),
        "Waking an asyncio task that had waited 5 ms for another process, with no GPU involved, "
        f"took {cell(run['asyncio_wake_up'])}.",
    ]
