"""The wide sweep: its sample, its limits, and one small run."""
import json
import runpy
import sys
from unittest import mock

import pytest

from comparison.rows import ROWS
from figures import features
from needs import needs_namespaces
from sweeping import report, runs
from sweeping.cells import COLLECTIVES, WIDTHS, Cell, sequence
from sweeping.limits import limit_seconds
from sweeping.runs import verdicts
from sweeping.scenes import SCENES, Scene
from testnet import sandbox
from testnet.mpi import debian_mpis
from testnet.network import ROOT

LINE = Scene("line", "mesh:4", "8Mbit")  # a megabyte a second


@pytest.mark.parametrize("row", [row for row in ROWS if row.rate], ids=lambda row: row.name)
def test_cuts_give_the_limits_that_are_known(row):
    scene = Scene("", row.shape, row.rate, (row.ranks_per_host,))
    limit = limit_seconds(Cell(scene, 0, row.collective, row.size))
    assert limit == pytest.approx(row.limit_seconds)


@pytest.mark.parametrize("collective, settings, seconds", [
    ("gather", {"root": 0}, 3), ("gather", {"root": 1}, 2), ("scatterv", {"root": 0}, 2.5),
    ("bcast", {"groups": 2}, 4), ("bcast", {"groups": 2, "order": (0, 2, 1, 3)}, 8)])
def test_limits_follow_roots_blocks_and_groups(collective, settings, seconds):
    assert limit_seconds(Cell(LINE, 0, collective, 4 * 10**6, **settings)) == seconds


def test_a_short_sample_covers_every_dimension():
    cells = [cell for scene in SCENES for cell in sequence(scene, 1)[:20]]
    assert {cell.collective for cell in cells} == set(COLLECTIVES)
    assert {cell.type for cell in cells} == set(WIDTHS)
    assert (min(cell.size for cell in cells), max(cell.size for cell in cells)) == (4, 256 << 20)
    for trait in "root", "nonblocking", "order":
        assert {bool(getattr(cell, trait)) for cell in cells} == {False, True}
    assert any(cell.groups > 1 for cell in cells)


def test_doubtful_cells_get_no_time():
    output = "".join(json.dumps({"results": [{"out_of_place": {
        "time_us": time_us, "wrong": wrong, "calls": 3}}]}, indent=2) + "\n"
        for time_us, wrong in [(2e6, 0), (2e6, 1), (10, 0)])
    cells = [Cell(LINE, number, "bcast", 10**6) for number in range(5)]
    assert verdicts("peer", cells, sandbox.Outcome(sandbox.TIMED_OUT, output, "")) == [
        2, "wrong results", "bypassed the links", "stuck"]


@pytest.mark.parametrize("arguments, words", [
    (["nowhere"], "no scene matches"), (["mesh/x"], "not a cell"), (["--minutes", 0], "above 0"),
    (["--sizes", "4K"], "not a range"), (["host-huge", "--sizes", "4:8"], "no such cells")])
def test_bad_options_are_refused(run, arguments, words):
    result = run(ROOT / "bench/sweep", *arguments)
    assert result.returncode == 2 and words in result.stderr


def test_script_with_shuffled_groups(collrun, tmp_path):
    script = tmp_path / "script"
    script.write_text("all --order 5,0,3,1,4,2 -g 2 -r 2\n\nscan --order 0,0,1,2,3,4\nbcast\n")
    result = collrun("-n", 6, "--topology", "mesh:2", "collbench", "-b", "1K", "-e", "1K", "-n", 1,
                     "--script", script)
    assert result.stdout.count("# Ranks") == result.stdout.count("# Ranks: 3") == 1
    assert ": 0 OK" in result.stdout
    assert result.returncode == 2 and "each rank from 0 to 5 once" in result.stderr


def test_script_as_a_windows_editor_saves_it(collrun, tmp_path):
    script = tmp_path / "script"
    script.write_bytes("\ufeffbcast -e 8\r\n\r\nbarrier\r\n".encode())
    result = collrun("-n", 2, "collbench", "-n", 1, "--script", script)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("# Ranks") == 2


def test_a_lone_rank_puts_no_block_on_the_bus(collrun):
    result = collrun("-n", 1, "collbench", "allgather", "-e", 8, "-n", 1, "--json")
    assert json.loads(result.stdout)["avg_busbw"] == 0


class Launched(Exception):
    """Ends a benchmark at its first job."""


def network_at_first_job(monkeypatch, benchmark, *arguments):
    """A mock that has recorded what the benchmark did to its network until then."""
    maker = mock.MagicMock()
    maker.return_value.__exit__.return_value = False
    network = maker.return_value.__enter__.return_value
    network.run_ranks.side_effect = Launched
    monkeypatch.setitem(benchmark.__globals__, "Network", maker)
    with pytest.raises(Launched):
        benchmark(*arguments)
    return network


def shaped_at_first_job(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["shaped", *map(str, arguments), "true"])
    monkeypatch.setenv("PATH", "")  # so that what it adds is taken back
    return network_at_first_job(monkeypatch, runpy.run_path(str(ROOT / "bench/shaped"))["main"])


def test_a_cell_that_only_a_peer_finished_is_lost():
    entry = runs.Entry(Cell(LINE, 0, "bcast", 8), {"peer": {"MPI": 1e-5}},
                       {"libcoll": {"libcoll": "did not finish"}})
    assert "1 of 1 cells lose" in report.markdown([entry], 5)


def test_timing_waits_until_new_daemons_stop_resending(monkeypatch):
    for network in (network_at_first_job(monkeypatch, features.reproducible, None),
                    network_at_first_job(monkeypatch, runs.run_scene, [Cell(LINE, 0, "bcast", 8)],
                                         [], 0, runs.Pace()),
                    shaped_at_first_job(monkeypatch)):
        assert [call[0] for call in network.method_calls[:2]] == ["start_daemons", "settle"]


def test_extra_settings_lose_their_byte_order_mark(monkeypatch, tmp_path):
    (tmp_path / "extra").write_bytes("\ufeffrules = ();\r\n".encode())
    network = shaped_at_first_job(monkeypatch, "--fabric-extra", tmp_path / "extra")
    assert network.start_daemons.call_args.args[1] == "rules = ();\n"


@needs_namespaces
@pytest.mark.skipif(not debian_mpis(), reason="no MPI is installed")
def test_uneven_ranks_are_timed(run, tmp_path):
    result = run(ROOT / "bench/sweep", "uneven", "--sizes", "4:1K", "--minutes", 0.04, "--json",
                 tmp_path / "cells.json", timeout=200)
    assert result.returncode == 0, result.stderr
    cells = json.loads((tmp_path / "cells.json").read_text())["cells"]
    assert cells and "cells lose to the fastest peer" in result.stdout
    assert all({"libcoll", "offload"} <= cell["seconds"].keys() for cell in cells)
