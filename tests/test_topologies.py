"""Cartesian and graph communicators, and neighbour collectives, on real daemons."""
import random
import subprocess

import pytest

from cluster import Cluster, expect_success, grid
from test_profile import matrix

SIDE = 4
HOSTS = range(SIDE * SIDE)


@pytest.fixture(scope="module")
def torus(build):
    with Cluster(build, grid("torus", SIDE, SIDE)) as started:
        yield started


def output(cluster, placement, *arguments, **env):
    """What rank 0 of tests/programs/topology prints."""
    ranks = cluster.launch(placement, "topology", *arguments, stdout=subprocess.PIPE, **env)
    expect_success(ranks)
    return ranks[0].stdout.read().decode()


@pytest.mark.parametrize("seed, placement", enumerate([
    [0], [0, 0, 0, 0], [0, 5], [0, 1, 2, 7, 10, 15], [3, 0, 3, 9, 0, 0, 9, 3]]))
def test_results_match_a_serial_reference(torus, seed, placement):
    torus.run(placement, "neighbours", seed, 12)


def distance(a, b):
    return sum(min((x - y) % SIDE, (y - x) % SIDE)
               for x, y in zip(divmod(a, SIDE), divmod(b, SIDE)))


@pytest.mark.parametrize("seed", [1, 2])
def test_reordering_shortens_the_edges_of_a_shuffled_job(torus, seed):
    placement = random.Random(seed).sample(HOSTS, len(HOSTS))
    stencil = [(a, b) for a in HOSTS for b in HOSTS if distance(a, b) == 1]
    opposites = [(a, (a + len(HOSTS) // 2) % len(HOSTS)) for a in HOSTS]
    orders = output(torus, placement, "reorder").splitlines()
    assert len(orders) == 2
    for edges, order in zip([stencil, opposites], orders):
        host_of = dict(zip(map(int, order.split()), placement))
        before = sum(distance(placement[a], placement[b]) for a, b in edges)
        after = sum(distance(host_of[a], host_of[b]) for a, b in edges)
        assert after == len(edges) < before, "each edge can be one hop"


def test_an_order_that_fits_is_kept(torus):
    assert output(torus, HOSTS, "reorder").split()[:len(HOSTS)] == list(map(str, HOSTS))


@pytest.mark.parametrize("varied", [0, 1])
def test_an_exchange_costs_its_edges(torus, varied):
    """One frame for each edge, and with varied counts one more that vouches for them."""
    calls, edges = 200, 4 * len(HOSTS)
    before = torus.sent("frames_sent")
    output(torus, HOSTS, "halo", calls, 8, varied)
    assert 1 <= (torus.sent("frames_sent") - before) / (calls * edges * (1 + varied)) < 1.2


def test_the_profile_has_the_edges(torus, tmp_path):
    output(torus, [0, 0, 1, 2], "halo", 5, 100, 0, COLL_PROFILE=tmp_path / "profile")
    assert matrix((tmp_path / "profile").read_text(), "p2p") == matrix(
        "".join(f"{a} {a ^ bit} 1000 10 p2p\n" for a in range(4) for bit in (1, 2)), "p2p")


@pytest.mark.parametrize("count", [8, 200000])
def test_a_death_reaches_the_whole_ring(torus, count):
    output(torus, range(8), "death", count)


def test_bad_arguments_are_refused(torus):
    output(torus, [0, 1, 1, 2], "refusals")


@pytest.mark.parametrize("placement, sent, expected", [
    (range(6), 8, 9), (range(6), 0, 9), (range(6), 9, 0), (range(6), 200000, 5),
    (range(6), 5, 200000), ([0, 0, 1, 1], 3, 4), ([0, 0, 0, 0], 3, 4)])
def test_counts_that_differ_name_the_pair(torus, placement, sent, expected):
    said = output(torus, placement, "counts", sent, expected)
    assert "counts do not match in neighbor_alltoallv" in said
    assert "rank 2 sends count" in said and "but rank 3 expects count" in said
    assert f"count {sent}," in said and f"count {expected} from" in said


@pytest.mark.parametrize("odd, usual", [(-1, 8), (9, 8), (0, 8), (8, 200000)])
def test_a_call_that_differs_names_the_rank(torus, odd, usual):
    assert output(torus, range(6), "call", odd, usual).startswith("rank 2 called")


def test_a_call_that_differs_is_found_long_after(torus):
    assert "rank 2 called a neighbour collective, as call" in output(torus, range(4), "apart")
