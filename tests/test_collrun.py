"""collrun: what the ranks get, how a job ends, and that nothing is left."""
import json
import os
import pty
import shlex
import signal
import subprocess
import tempfile
import time

import pytest

from cluster import processes_with

# Prints the supervisor's id, once a grandchild has left the process group.
LINGER = "setsid sh -c 'echo $0; exec sleep 60' $PPID & wait"


@pytest.fixture
def private():
    """An environment with its own TMPDIR. Afterwards, no file or process of it may remain."""
    with tempfile.TemporaryDirectory() as directory:
        yield {**os.environ, "TMPDIR": directory}
        deadline = time.monotonic() + 10
        while left := os.listdir(directory) + processes_with(f"TMPDIR={directory}"):
            assert time.monotonic() < deadline, f"left behind: {left}"
            time.sleep(0.02)


@pytest.fixture
def start(build, private):
    """Starts a job of shell scripts in the background."""
    started = []

    def start(script, *options):
        command = [build / "bin/collrun", "--topology", "mesh:2", *options, "sh", "-c", script]
        started.append(subprocess.Popen(command, env=private, text=True, start_new_session=True,
                                        stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        return started[-1]

    yield start
    for job in started:
        job.kill()
        job.communicate()


def test_ranks_are_dealt_in_blocks(collrun, private):
    result = collrun("-n", 7, "--topology", "switched:3", "sh", "-c",
                     'echo $COLL_RANK $COLL_SIZE "${COLL_SOCKET##*/}" $COLL_JOB ${COLL_DEAL-none}',
                     env={**private, "COLL_DEAL": "stale"})
    assert (result.returncode, result.stderr) == (0, "")
    lines = sorted(line.split() for line in result.stdout.splitlines())
    assert lines == [[str(rank), "7", f"{host}.sock", lines[0][3], "none"]
                     for rank, host in enumerate([0, 0, 0, 1, 1, 2, 2])]


@pytest.mark.parametrize("shape, hosts", [("switched:1", 1), ("torus:2x3", 6), ("fat-tree:2x2", 4)])
def test_without_n_the_command_runs_once_on_a_healthy_fabric(collrun, private, shape, hosts):
    script = ('collctl status >&2 && collctl --json topology && test -z "$COLL_RANK" && '
              f'test "$COLL_DEAL" = "{hosts}:${{COLL_SOCKET%/*}}" && '
              'test "$(stat -c %a "${COLL_SOCKET%/*}")" = 700')
    result = collrun("--topology", shape, "sh", "-c", script, env={**private, "COLL_RANK": 5})
    assert result.returncode == 0, result.stderr
    assert len(json.loads(result.stdout)["hosts"]) == hosts


def test_rate_and_extra_text_reach_the_config(collrun, tmp_path):
    (tmp_path / "extra").write_text("# no final newline")
    result = collrun("--link-rate", "7Gbit", "--fabric-extra", tmp_path / "extra", "sh", "-c",
                     'cat "${COLL_SOCKET%/*}/fabric.conf"')
    assert result.returncode == 0, result.stderr
    assert "# no final newline\n" in result.stdout and '"7Gbit"' in result.stdout


@pytest.mark.parametrize("line, words", [
    ("rules = = 1;\n", "3: "), ("rules =", "4: syntax error"),
    ('transport = "tcp";', "3: collrun writes 'transport'"),
    ('nodes = "n[0-3]";', "3: collrun writes 'nodes'")])
def test_a_mistake_in_the_extra_text_gets_its_own_file_and_line(collrun, private, tmp_path, line,
                                                                words):
    (tmp_path / "extra").write_text("\n\n" + line)
    result = collrun("--fabric-extra", tmp_path / "extra", "true", env=private)
    assert result.returncode == 2 and f"{tmp_path}/extra:{words}" in result.stderr


def test_only_rank_0_reads_input(collrun):
    result = collrun("-n", 3, "sh", "-c", 'echo "$COLL_RANK:$(cat)"', input="hello")
    assert sorted(result.stdout.split()) == ["0:hello", "1:", "2:"]


@pytest.mark.parametrize("ending, status, words", [
    ("exit 7", 7, "rank 1 exited with status 7"), ("kill -KILL $$", 137, "rank 1 was killed")])
def test_the_first_failure_ends_the_job(collrun, private, ending, status, words):
    script = f"case $COLL_RANK in 1) {ending};; 2) sleep 0.1; echo last words; exit 9;; esac; "
    result = collrun("-n", 3, "sh", "-c", script + "sleep 60", env=private, timeout=20)
    assert result.returncode == status and words in result.stderr
    assert result.stdout == "last words\n"


def test_a_rank_that_ignores_sigterm_is_killed(collrun, private):
    result = collrun("-n", 2, "sh", "-c", "trap '' TERM; test $COLL_RANK = 0 && sleep 60",
                     env=private, timeout=20)
    assert result.returncode == 1


def test_keep_going(collrun):
    result = collrun("-n", 2, "--keep-going", "sh", "-c",
                     "test $COLL_RANK = 0 && exit 3; sleep 1.5; echo finished")
    assert (result.returncode, result.stdout) == (3, "finished\n")


def test_a_daemon_that_dies_is_named(start):
    job = start("echo $PPID; sleep 60")
    supervisor = job.stdout.readline().strip()
    daemons = subprocess.check_output(["pgrep", "-P", supervisor, "-f", "colld .*--node n1"])
    os.kill(int(daemons), signal.SIGKILL)
    assert job.wait(20) == 1 and "daemon n1 was killed" in job.stderr.read()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_signals_reach_every_rank(start, number):
    job = start(f"trap 'echo caught; exit 0' {number.name[3:]}; echo ready; sleep 60 & wait",
                "-n", "2")
    assert [job.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
    job.send_signal(number)
    assert job.communicate(timeout=20)[0] == "caught\n" * 2 and job.returncode == 0


def test_at_a_terminal_rank_0_reads_it_and_ctrl_c_spares_the_daemons(build, private):
    script = "read word; trap 'collctl status && exit 5' INT; echo got $word; sleep 60 & wait"
    terminal, follower = pty.openpty()
    with subprocess.Popen(["setsid", "--ctty", "env", "--default-signal", build / "bin/collrun",
                           "-n", "1", "sh", "-c", script], env=private, stdin=follower,
                          stdout=subprocess.PIPE, text=True) as job:
        try:
            os.write(terminal, b"hello\n")
            assert job.stdout.readline() == "got hello\n"
            os.write(terminal, b"\x03")
            assert job.wait(20) == 5
        finally:
            job.kill()
            os.close(terminal)
            os.close(follower)


@pytest.mark.parametrize("victim", ["collrun", "its group", "the supervisor"])
def test_kill_9_leaves_nothing(start, private, victim):
    job = start(LINGER, "-n", "1")
    supervisor = int(job.stdout.readline())
    assert processes_with(f"TMPDIR={private['TMPDIR']}").count("colld") == 2
    assert os.listdir(private["TMPDIR"])
    os.kill({"collrun": job.pid, "its group": -job.pid}.get(victim, supervisor), signal.SIGKILL)
    assert job.wait(20) != 0


def test_jobs_at_once_do_not_collide(start):
    jobs = [start("collbench -e 8 -n 1", "-n", "2") for _ in range(6)]
    assert [job.wait(60) for job in jobs] == [0] * 6


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_an_mpi_program_is_sent_to_mpirun(collrun, build, mpi):
    program = build / f"bench/mpibench-{mpi}"
    if not program.exists():
        pytest.skip(f"{mpi} is not installed")
    result = collrun("-n", 4, "--topology", "mesh:2", program)
    assert result.returncode == 2
    assert f"collrun --topology mesh:2 mpirun -n 4 coll-offload {program}" in result.stderr
    assert collrun("-n", 1, program, "--help").returncode == 0


def test_the_mpirun_command_keeps_the_arguments(collrun):
    command = ["coll-offload", "--mpi", "mpich", "./app", "it's $HOME", ""]
    result = collrun("-n", 2, *command)
    assert result.returncode == 2
    assert shlex.split(result.stderr.splitlines()[-1])[-len(command):] == command


@pytest.mark.parametrize("arguments, status, words", [
    ([], 2, "name a program"),
    (["-n", "0", "true"], 2, "from 1 to"),
    (["-n", "99999999999999999999", "true"], 2, "from 1 to"),
    (["--topology", "donut:4", "true"], 2, "donut"),
    (["--topology", "torus:100x100", "true"], 2, "10000 daemons"),
    (["--transport", "udp", "true"], 2, "auto, rdma or tcp"),
    (["--address", "a name", "true"], 2, "IP address"),
    (["--link-rate", '1"; x = "', "true"], 2, "rate"),
    (["--fabric-extra", "/nowhere", "true"], 2, "cannot read /nowhere"),
    (["--fabric-extra", "/dev/zero", "true"], 2, "limit"),
    (["no-such-program"], 127, "No such file"),
    (["/dev/null"], 126, "Permission denied")])
def test_bad_input(collrun, private, arguments, status, words):
    result = collrun(*arguments, env=private)
    assert result.returncode == status and words in result.stderr
