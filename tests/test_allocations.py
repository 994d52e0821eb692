"""A repeated call allocates nothing, in a rank or in a daemon."""

import pytest

from cluster import SANITIZED, Cluster, fat_tree

# In these no rank runs ahead, which would take more staging on some runs than on others.
COLLECTIVES = "barrier allreduce allgather alltoall reduce_scatter allgatherv alltoallv"
CALLS = 150  # more than a board has slots


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has an allocator of its own")
@pytest.mark.parametrize("options", [(), ("--nonblocking",)], ids=["blocking", "non-blocking"])
def test_more_calls_take_no_more_allocations(build, tmp_path, options):
    tally = tmp_path / "tally"
    tally.touch()
    counting = {"LD_PRELOAD": build / "tests/count-allocations.so", "ALLOCATIONS": tally}

    def allocations(calls):
        before = tally.stat().st_size
        cluster.collbench([0, 1, 1], *COLLECTIVES.split(), "-b", 64, "-e", "64K", "-f", 1024,
                          "-n", calls, *options, **counting)
        return tally.stat().st_size - before

    with Cluster(build, fat_tree(2, [2], [1], routers=1), start=False) as cluster:
        cluster.start_all(wrapper=["env", *(f"{k}={v}" for k, v in counting.items())])
        few, many = allocations(CALLS), allocations(2 * CALLS)
    # Heartbeats add a few. One allocation in one kind of call would add CALLS on each host.
    assert 0 < many < few + 2 * CALLS
