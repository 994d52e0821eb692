"""The command that rewrites the performance page, and the benchmarks of single parts."""
import json

import pytest

from testnet.network import ROOT

PAGE = "# Title\n\n<!-- setup -->\nstale\n<!-- end -->\nprose\n<!-- cpu -->\nkept\n<!-- end -->\n"


def test_only_the_named_section_changes(run, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(PAGE)
    result = run(ROOT / "bench/publish", "setup", "--mpi", "none", "--page", page)
    assert result.returncode == 0, result.stderr
    before, after = PAGE.split("stale\n")
    text = page.read_text()
    assert text.startswith(before) and text.endswith(after)
    assert "| Processor" in text and "stale" not in text


@pytest.mark.parametrize("section, words", [("link", "no place for"), ("speed", "no section")])
def test_a_missing_section_is_refused(run, tmp_path, section, words):
    (tmp_path / "page.md").write_text(PAGE)
    result = run(ROOT / "bench/publish", section, "--page", tmp_path / "page.md")
    assert result.returncode == 2 and words in result.stderr


@pytest.mark.parametrize("shape, collective, workers, least_traffic", [
    ("switched:4", "allreduce", 1, 1.5), ("torus:3x3", "bcast", 1, 1),
    ("fat-tree:2x2", "allreduce", 2, 1)])
def test_enginebench_moves_the_data(build, run, shape, collective, workers, least_traffic):
    size = 4 << 20
    result = run(build / "bench/enginebench", "--workers", workers, shape, collective, size, 2)
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    assert max(found["bytes_sent"], found["bytes_received"]) >= 0.9 * least_traffic * size


def test_kernelbench_covers_every_type_and_operation(build, run):
    result = run(build / "bench/kernelbench", 64)
    assert result.returncode == 0, result.stderr
    rows = json.loads(result.stdout)
    assert (len({row["type"] for row in rows}), len({row["op"] for row in rows})) == (16, 14)
