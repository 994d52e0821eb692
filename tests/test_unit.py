"""Runs the cmocka program of each tests/unit/test_*.c."""
import re

import pytest

from cluster import ROOT

PROGRAMS = sorted(source.stem for source in ROOT.glob("tests/unit/test_*.c"))


@pytest.mark.deadline(320)
@pytest.mark.parametrize("name", PROGRAMS)
def test_unit(name, build, run):
    result = run(build / "tests" / name, env={"CMOCKA_MESSAGE_OUTPUT": "STDOUT"}, timeout=300,
                 cwd=ROOT)
    assert result.returncode == 0, result.stdout + result.stderr

    passed = re.findall(r"^\[ +OK \] (.+)", result.stdout, re.MULTILINE)
    skipped = re.findall(r"^\[ +SKIPPED \] (?!\d+ test)(.+)", result.stdout, re.MULTILINE)
    assert passed or skipped, "the program ran no case"
    if skipped:
        pytest.skip(f"{name}: {len(passed)} passed, but not run: {', '.join(sorted(set(skipped)))}")
