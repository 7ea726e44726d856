"""Each program in docs/python.md runs, and prints what the comments on its `print`s say."""

import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/python.md").read_text()
PROGRAMS = re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("program", PROGRAMS, ids=range(len(PROGRAMS)))
def test_program(request, python, program):
    for library in re.findall(r"^import (torch|cupy)", program, re.MULTILINE):
        request.getfixturevalue(library)
    promised = re.findall(r"^ *print\(.*  # (.*)$", program, re.MULTILINE)
    assert promised
    assert python(program).splitlines() == promised
