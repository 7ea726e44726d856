"""The counts of the group `numba` of cuda/run.py: Numba-CUDA's own tests under gantry run."""

from .form import Report, table


def section(run: Report) -> list[str]:
    counts = run["numba"]
    in_scope = counts["pass_on_the_driver"] - counts["out_of_scope"]
    rows = [
        ("that ran on both sides", counts["tests"] - counts["not_run"]),
        ("that pass on NVIDIA's driver", counts["pass_on_the_driver"]),
        ("of those, that pass through `gantry run`", counts["pass_here"]),
        *((f"that fail there; {why}", count) for why, count in counts["reasons"].items()),
    ]
    return [
        f"On an {run['device']}, with Numba-CUDA {run['packages']['numba-cuda']}, "
        f"{counts['share']:.1%} of the {in_scope:,} tests that pass on NVIDIA's driver and need "
        "nothing out of scope also pass through `gantry run`.",
        table(["tests", "count"], ([what, f"{count:,}"] for what, count in rows)),
    ]
