"""Users and jobs that share a daemon: limits, misbehaving clients, and fair links."""
import contextlib
import grp
import os
import resource
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cluster import (EABORTED, EINVAL, ENODAEMON, ENOMEM, GIB, KIB, MIB, OK, SANITIZED, SHARED,
                     Call, Cluster, Puppet, Type, do_all, eventually, expect, expect_working, grid,
                     send_all)
from needs import needs_namespaces
from shaped_cluster import ShapedCluster
from users import STRANGER, as_root, user

needs_address_limit = pytest.mark.skipif(SANITIZED, reason="a sanitizer aborts without memory")


class Shared(Cluster):
    """Two nodes that root and another user both use."""

    def __init__(self, build, settings=""):
        super().__init__(build, grid("mesh", 2))
        (self.directory / "colld.conf").write_text(settings)
        self.directory.chmod(0o755)
        for program in "tests/puppet", "tests/rogue", "bin/collctl":
            shutil.copy(build / program, self.directory)

    def as_other(self, program, *arguments, groups="--clear-groups"):
        return ["setpriv", f"--reuid={STRANGER}", f"--regid={STRANGER}", groups, "--pdeathsig=KILL",
                self.directory / program, *arguments]

    def other(self, env, *command):
        return Puppet(self.spawn(*self.as_other(*command), env=env, stdin=subprocess.PIPE,
                                 stdout=subprocess.PIPE))

    def others(self, placement, *command):
        return [self.other(env, *command) for env in self.environments(placement, {})]

    def rogues(self, placement, mode, operand=0):
        return self.others(placement, "rogue", mode, operand)

    def others_collctl(self, *arguments, **groups):
        return subprocess.run(self.as_other("collctl", "--socket", self.socket(0), *arguments,
                                            **groups), capture_output=True, text=True, timeout=60)

    @contextlib.contextmanager
    def leaving_nothing(self):
        """Ends the processes started inside. The daemons must then let go of all they had."""
        first, before = len(self.processes), [self.held(node) for node in self.nodes]
        yield
        self.end(self.processes[first:])
        eventually(lambda: all(self.held(node) <= before[node] for node in self.nodes),
                   "the daemons hold no more than before")


@pytest.fixture(scope="module")
def limited(build):
    with Shared(build, 'user_memory = "64MiB"; user_groups = 3; user_connections = 4;') as cluster:
        yield cluster


@pytest.fixture(scope="module")
def roomy(build):
    with Shared(build, f'admin_group = "{grp.getgrgid(1).gr_name}";') as cluster:
        yield cluster


# ---- Limits ----

@as_root
def test_group_limit_on_one_node_refuses_every_rank(limited):
    with limited.leaving_nothing():
        elsewhere, ranks = limited.others([1], "puppet"), limited.others([0, 0, 1], "puppet")
        do_all(elsewhere + ranks, "init")
        do_all(ranks, "split", into=1)
        send_all(ranks, "split", into=2)
        expect(ranks, ENOMEM, "node n1", f"user {STRANGER}", "limit of 3", "user_groups")
        expect_working(ranks, comm=1)
        expect_working(limited.job([0, 1]))

        do_all(ranks, "free", comm=1)

        def split():
            send_all(ranks, "split", into=2)
            return {rank.answer().code for rank in ranks} == {OK}

        eventually(split, "a freed communicator makes room")


@as_root
def test_connection_limit(limited):
    with limited.leaving_nothing():
        ranks, (late,) = limited.others([0] * 4, "puppet"), limited.others([0], "puppet")
        do_all(ranks, "init")
        late.send("init")
        expect([late], ENOMEM, "limit of 4 connections", "user_connections")
        do_all(ranks, "split", into=1)
        expect_working(ranks, comm=1)
        expect_working(limited.job([0, 1]))
        for rank in ranks:
            rank.kill()
        eventually(lambda: late.ask("init").code == OK, "ended processes make room")


@as_root
def test_collctl_learns_why_it_was_refused(limited):
    with limited.leaving_nothing():
        (hog,) = limited.others([0], "rogue", "hoard", 0)
        hog.send("connect")
        hog.answer()
        # The daemon runs at once, and turns one away for the next before its question is sent.
        cpu = min(os.sched_getaffinity(0))
        os.sched_setaffinity(limited.daemons[0].pid, {cpu})
        meekly = ["taskset", "-c", str(cpu), "chrt", "--idle", "0", *user(STRANGER)]
        with ThreadPoolExecutor(16) as pool:
            for result in pool.map(lambda _: limited.collctl("status", wrapper=meekly), range(200)):
                assert "user_connections" in result.stderr


@as_root
@pytest.mark.parametrize("hog", [("puppet",), ("rogue", "hoard", 0)], ids=["processes", "sockets"])
def test_job_learns_why_its_rank_was_refused(limited, hog):
    with limited.leaving_nothing():
        hogs = limited.others([0] * (4 if hog == ("puppet",) else 1), *hog)
        send_all(hogs, "connect")
        for each in hogs:
            each.answer()
        early, refused, late = ranks = limited.others([1, 0, 1], "puppet")
        send_all([early, refused], "init")
        expect([refused], ENOMEM, "user_connections")
        expect([early], ENOMEM, "rank 1 was refused", "node n0", "user_connections", seconds=20)
        late.send("init")
        expect([late], ENOMEM, "rank 1 was refused", seconds=20)

        limited.end([each.process for each in hogs])
        eventually(lambda: refused.ask("connect").code == OK, "ended processes make room")
        refused.send("init")
        assert not refused.has_answer(2)
        send_all([early, late], "init")
        expect(ranks)


@as_root
def test_unread_answers_count_against_their_user(limited):
    with limited.leaving_nothing():
        (answer,) = expect(limited.rogues([0], "hoard"), ENOMEM, "limit of 12", "user_connections")
        assert answer.value == "12"
        expect_working(limited.job([0, 1]))


@as_root
@pytest.mark.parametrize("placement", [[0, 1], [0, 0]])
def test_pages_that_the_daemon_touches_count(limited, placement):
    with limited.leaving_nothing():
        innocent = limited.job([0, 1])
        expect(limited.rogues(placement, "sparse"), ENOMEM, "limit is 64 MiB", "user_memory")
        expect_working(innocent)
        assert limited.memory(0, "VmHWM") < 2 * GIB


@as_root
def test_user_past_the_memory_limit_gets_no_group_until_it_frees_some(limited):
    with limited.leaving_nothing():
        rogues = limited.rogues([0, 0], "sparse")
        expect(rogues, ENOMEM)
        ranks = limited.others([0, 1], "puppet")
        send_all(ranks, "init")
        expect(ranks, ENOMEM, "node n0", "limit is 64 MiB", "user_memory")
        for rogue in rogues:
            rogue.kill()

        def init():
            send_all(ranks, "init")
            return {rank.answer().code for rank in ranks} == {OK}

        eventually(init, "ended processes make room")
        expect_working(ranks)


@as_root
def test_windows_keep_large_calls_within_the_limit(limited):
    with limited.leaving_nothing():
        do_all(limited.job([0, 1]), "call", collective=Call.bcast, type=Type.U64, count=10 * MIB)


# ---- The daemon's own limits ----

@pytest.mark.parametrize("spare", [0, 1, 2, 3])
def test_daemon_out_of_descriptors(build, spare):
    """The first to fail is in turn the session, its memory, the join and the group's memory."""
    with Cluster(build, grid("mesh", 2)) as cluster:
        running, pid = cluster.job([0, 0]), cluster.daemons[0].pid
        eventually(lambda: cluster.healthy(0), "the daemon has caught up")
        usual = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        taken = {int(fd) for fd in os.listdir(f"/proc/{pid}/fd")}
        limit = sorted(set(range(len(taken) + 8)) - taken)[spare]
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (limit, usual[1]))
        late = cluster.puppets([0, 1])
        send_all(late, "init")
        expect(late, ENOMEM, f"limit of {limit} open files", "LimitNOFILE")
        expect_working(running)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, usual)
        late[0].send("init")
        assert not late[0].has_answer(0.5)
        late[1].send("init")
        expect(late)


@contextlib.contextmanager
def no_more_memory(pid):
    usual = resource.prlimit(pid, resource.RLIMIT_AS)
    size = int(Path(f"/proc/{pid}/statm").read_text().split()[0]) * resource.getpagesize()
    resource.prlimit(pid, resource.RLIMIT_AS, (size + 8 * MIB, usual[1]))
    yield
    resource.prlimit(pid, resource.RLIMIT_AS, usual)


@needs_address_limit
@pytest.mark.parametrize("placement", [[0, 1], [0, 1, 1], [1, 1, 1]])
def test_daemon_out_of_memory(roomy, placement):
    """In the last two, the daemon combines for the ranks, and must not pass over what it lacks."""
    with roomy.leaving_nothing():
        ranks = roomy.job(placement)
        with no_more_memory(roomy.daemons[1].pid):
            do_all(ranks, "start", collective=Call.allreduce, count=100 * KIB)
            eventually(lambda: "ulimit" in roomy.collctl("--json", "jobs").stdout, "the call fails")
            send_all(ranks, "wait")
            expect(ranks, ENOMEM, "node n1", "ulimit -v")
        expect_working(roomy.job(placement))


@needs_address_limit
def test_rank_that_cannot_map_its_neighbours_fails(roomy):
    with roomy.leaving_nothing():
        _, starved = ranks = roomy.job([0, 0])
        with no_more_memory(starved.process.pid):
            send_all(ranks, "call", collective=Call.bcast, count=100 * KIB)
            expect([starved], ENOMEM, "rank 1", "ulimit -v")


# ---- Misbehaving clients ----

@as_root
@pytest.mark.parametrize("mode, placement",
                         [("scribble", [0, 1]), ("scribble", [0, 0, 0]), ("flood", [0, 0, 1]),
                          ("tangle", [0, 0, 1]), ("idle", [0, 1])])
def test_rogue_harms_only_its_own_job(roomy, mode, placement):
    with roomy.leaving_nothing():
        innocent, rogues = roomy.job([0, 0, 1]), roomy.rogues(placement, mode)
        expect(rogues)
        for seed in range(30):
            expect_working(innocent, seed=seed, memory=seed % 2 * SHARED)
        expect_working(roomy.job([0, 1]))
        assert all(rogue.process.poll() is None for rogue in rogues)


@as_root
def test_buffer_outside_the_arena_fails_the_call(roomy):
    with roomy.leaving_nothing():
        expect(roomy.rogues([0, 1], "outside"), ENOMEM, "not in its shared memory")


@as_root
def test_claiming_huge_jobs_costs_the_daemon_little(roomy):
    with roomy.leaving_nothing():
        expect(roomy.rogues([0], "pretend", 500))
        before = roomy.processor_seconds(0)
        (waiter,) = roomy.puppets([0, 1], COLL_TIMEOUT=1)[:1]
        assert "missing: rank 1" in waiter.ask("init").sentence
        assert roomy.processor_seconds(0) - before < 0.3


# ---- Other users' groups ----

@as_root
def test_same_job_name_does_not_join_another_users_group(roomy):
    with roomy.leaving_nothing():
        first, second = roomy.environments([0, 1], {})
        mine, theirs = [roomy.puppet(first)], [roomy.other(second, "puppet")]
        send_all(mine + theirs, "init")
        assert not mine[0].has_answer(0.5) and not theirs[0].has_answer(0)
        mine.append(roomy.puppet(second))
        mine[1].send("init")
        expect(mine)
        expect_working(mine)
        assert not theirs[0].has_answer(0)


@as_root
def test_another_users_session_and_handles_open_nothing(build):
    with Shared(build) as cluster:
        (env,) = cluster.environments([0], {})
        victim = Puppet(cluster.spawn(build / "tests/rogue", "confide", 0, env=env,
                                      stdout=subprocess.PIPE))
        session = victim.answer().value
        for operand, code in (0, EINVAL), (session, ENODAEMON):
            assert expect(cluster.rogues([0], "trespass", operand), code)[0].value == "0"
        assert not victim.has_answer(0)

        # The same requests do work for the owner.
        cluster.spawn(build / "tests/rogue", "trespass", session, env=env)
        expect([victim], EABORTED)


@as_root
def test_only_owner_and_admins_see_and_abort_a_job(roomy):
    with roomy.leaving_nothing():
        ranks = roomy.job([0, 1])
        job = roomy.ask("jobs", ranks[0].job)["jobs"][0]["id"]
        assert job not in roomy.others_collctl("--json", "jobs").stdout
        assert roomy.others_collctl("abort", job).returncode != 0
        expect_working(ranks)
        assert roomy.others_collctl("abort", job, groups="--groups=7,1").returncode == 0
        send_all(ranks, "call", collective=Call.barrier)
        expect(ranks, EABORTED, "collctl abort")


# ---- Links ----

@needs_namespaces
@pytest.mark.parametrize("hosts", [2, 3])
def test_jobs_share_a_link(build, hosts):
    """Behind the large call's window of 4 MiB, the other job would do under 12 rounds."""
    with ShapedCluster(build, f"mesh:{hosts}", "200Mbit") as cluster:
        large, other, completed = cluster.job([0, hosts - 1]), cluster.job([0, hosts - 1]), 0
        do_all(large, "start", collective=Call.bcast, type=Type.U64, count=6 * MIB)
        while large[1].ask("test").value == "running":
            for count in 1, 8 * KIB:
                do_all(other, "call", collective=Call.allreduce, type=Type.U64, count=count)
            completed += 1
        assert completed > 12
