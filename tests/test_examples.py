"""The solver and the file I/O of libcoll/examples, as their first lines say to run them."""
import random
import re

import pytest


def test_poisson_converges_alike_on_any_number_of_ranks(collrun, build):
    iterations = []
    for ranks, shape in [(1, "switched:1"), (6, "torus:2x2"), (5, "switched:3")]:
        result = collrun("-n", ranks, "--topology", shape, build / "examples/poisson", 37)
        found = re.search(r"(\d+) iterations, mean error (\S+)", result.stdout)
        assert found, result.stderr
        assert float(found[2]) < 1e-8
        iterations.append(int(found[1]))
    assert max(iterations) - min(iterations) <= 2


@pytest.mark.parametrize("lines", [0, 3, 60000])
def test_files_writes_what_grep_does(collrun, run, build, tmp_path, lines):
    draw = random.Random(lines)
    words, text, out = (tmp_path / name for name in ("words", "text", "out"))
    words.write_text("ab\n777")
    text.write_text("\n".join(draw.randbytes(300000 if line == 1 else draw.randrange(40)).hex()
                              for line in range(lines)))
    out.write_text("left from an earlier run")
    result = collrun("-n", 5, "--topology", "torus:2x2", build / "examples/files", words, text, out)
    assert result.returncode == 0, result.stderr
    assert out.read_text() == run("grep", "-F", "-f", words, text).stdout


def test_files_names_a_file_that_is_missing(collrun, build, tmp_path):
    result = collrun("-n", 3, build / "examples/files", "/dev/null", tmp_path / "no",
                     tmp_path / "out")
    assert result.returncode != 0
    assert f"{tmp_path}/no: No such file" in result.stderr
