#!/usr/bin/env python3
"""publish.py SECTION JSON...: writes a benchmark's figures into the manual.

They replace what stands between `<!-- SECTION -->` and `<!-- end -->` in docs/performance.md. The
figures of `speed` go into the README too.
"""

import argparse
import inspect
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sections import (
    authoring,
    devices,
    driver,
    files,
    header,
    numba,
    overlap,
    python,
    reduce,
    restarts,
    speed,
)

TOP = Path(__file__).resolve().parents[2]

# Each takes the contents of its JSON files, and gives its paragraphs and tables.
SECTIONS: dict[str, Callable[..., list[str]]] = {
    "speed": speed.section,
    "reduce": reduce.section,
    "files": files.section,
    "header": header.section,
    "python": python.section,
    "driver": driver.section,
    "numba": numba.section,
    "authoring": authoring.section,
    "restarts": restarts.section,
    "overlap": overlap.section,
    "devices": devices.section,
}


def replace(page: Path, section: str, parts: list[str]) -> None:
    between = rf"(?s)(?<=<!-- {section} -->\n).*?(?=<!-- end -->)"
    text, found = re.subn(between, lambda _: "\n\n".join(parts) + "\n", page.read_text(), count=1)
    if not found:
        sys.exit(f"{page} has no <!-- {section} --> with an <!-- end --> after it")
    page.write_text(text)


def read(path: Path) -> Any:
    text = path.read_text()
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in text.splitlines()]
    return json.loads(text)


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes a benchmark's figures into the manual.")
    parser.add_argument("section", choices=SECTIONS)
    parser.add_argument("json", nargs="+", type=Path, help="as docs/performance.md shows")
    options = parser.parse_args()
    make = SECTIONS[options.section]
    reports = [read(path) for path in options.json]
    if any(isinstance(report, dict) and report.get("rehearsal") for report in reports):
        parser.error("that is a rehearsal on the CPU device, whose figures mean nothing")
    try:
        inspect.signature(make).bind(*reports)
    except TypeError as error:
        parser.error(f"{options.section}: {error}")

    replace(TOP / "docs/performance.md", options.section, make(*reports))
    if options.section == "speed":
        replace(TOP / "README.md", "speed", speed.headlines(*reports))


if __name__ == "__main__":
    main()
