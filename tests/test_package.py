"""The Debian packages: as lintian sees them, under a real systemd in a soft-RoCE guest, and in the
hands of an administrator who follows docs/administration.md."""
import json
import platform
import re
import shutil

import pytest

from cluster import MIB, PATIENCE, ROOT, eventually
from needs import needs_namespaces
from packaged_cluster import PackagedCluster
from testnet import vm

pytestmark = pytest.mark.deadline(600)

# systemd gets none of the machine's own units, and an empty package database keeps dpkg quick.
SYSTEMD = """
mount -t tmpfs tmpfs /run
cp /lib/systemd/system/modprobe@.service /run
for path in /lib/systemd/system /etc/systemd/system /var/lib/dpkg; do
    mount -t tmpfs -o mode=755 tmpfs $path
done
cd /lib/systemd/system
mv /run/modprobe@.service .
for target in default sysinit basic; do echo '[Unit]' >$target.target; done
mkdir colld.service.d
printf '[Service]\\nStandardError=append:/run/colld.log\\n' >colld.service.d/log.conf
rm -rf /etc/hostname /usr/sbin/policy-rc.d /etc/colld /var/lib/colld
mount -t cgroup2 cgroup2 /sys/fs/cgroup
container=test SYSTEMD_GENERATOR_PATH=/none SYSTEMD_UNIT_PATH=/etc/systemd/system:$PWD \\
    exec /lib/systemd/systemd
"""
INSTALL = "dpkg --force-depends --no-triggers -i"
AS_USER = "setpriv --reuid nobody --regid nogroup --clear-groups"
MAINTAINER = "The lab's R&D team <colld@packages.invalid>"


@pytest.fixture(scope="module")
def packages(build, run, tmp_path_factory):
    directory = tmp_path_factory.mktemp("packages")
    made = run("make", "-s", "-C", ROOT, "deb", f"BUILD={build}", f"DEB={directory}",
               f"MAINTAINER={MAINTAINER}", env={"DEB_BUILD_OPTIONS": "noautodbgsym"}, timeout=300)
    assert made.returncode == 0, made.stdout + made.stderr
    return directory


def test_the_maintainer_is_named_as_given(packages, run):
    assert {run("dpkg-deb", "--field", package, "Maintainer").stdout.strip()
            for package in packages.glob("*.deb")} == {MAINTAINER}


def test_lintian_has_no_complaint(packages, run):
    """The manual's pages have a quicker test of their own."""
    result = run("lintian", "--fail-on", "error,warning", "--dont-check-part",
                 "documentation/manual", *packages.glob("*.deb"), timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr


class Machine:
    """A guest's namespaces in which systemd is the first process."""

    def __init__(self, guest):
        self.guest = guest
        self.systemd = guest.start(["unshare", "--pid", "--fork", "--mount-proc", "sh", "-ec",
                                    SYSTEMD])
        eventually(lambda: guest.run(["pgrep", "-x", "systemd"]).stdout, "systemd starts")
        self.pid = int(guest.shell("pgrep -x systemd"))
        eventually(lambda: self.start("systemctl is-active default.target").wait().returncode == 0,
                   "systemd has booted")

    def start(self, script):
        return self.guest.start(["nsenter", "-t", self.pid, "-m", "-p", "-r", "-w", "sh", "-ec",
                                 script])

    def shell(self, script):
        done = self.start(script).wait(200)
        assert done.returncode == 0, \
            done.stdout + done.stderr + self.start("cat /run/colld.log").wait().stdout
        return done.stdout

    def unit(self):
        lines = self.shell("systemctl show -p ActiveState,UnitFileState,MainPID,"
                           "WatchdogTimestampMonotonic colld")
        return dict(line.split("=") for line in lines.split())

    def rank(self, rank, socket):
        return self.start(f"""export COLL_JOB=a COLL_SIZE=2 COLL_RANK={rank} COLL_SOCKET={socket}
            {AS_USER} collbench -b 1M -e 1M -n 1 & echo $! >/run/rank{rank}; wait $!""")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="guests need x86-64")
def test_the_unit_serves_over_rdma_and_an_upgrade_leaves_it_running(build, packages):
    with vm.boot(build, cpus=1) as (guest,):
        machine = Machine(guest)
        machine.shell(f"{INSTALL} {packages}/libcoll0_*.deb {packages}/colld_*.deb")
        assert {"active", "enabled"} <= set(machine.unit().values())

        nodes = ", ".join(f'{{ name = "{name}"; address = "{guest.address}"; port = {port}; }}'
                          for name, port in [(guest.name, 7471), ("other", 7472)])
        machine.shell(f"""grep 'stands alone' /run/colld.log; cd /etc/colld
            collctl keygen key; chown colld key
            echo 'nodes = ({nodes}); transport = "rdma";' >fabric.conf
            echo 'detour_after = "5s"; dead_after = "20s";' >colld.conf
            systemctl restart colld; mkdir /run/other""")
        machine.start("exec colld --node other --socket /run/other/socket --state-dir /run/other")
        eventually(lambda: machine.start("collctl status").wait().returncode == 0, "both are up")
        machine.shell("cd /run; collctl config >next; echo '# changed' >>next; collctl push next\n"
                      "test -s /var/lib/colld/config")
        before = machine.unit()
        facts = " ".join(machine.shell(f"cd /proc/{before['MainPID']}; stat -c %U .; "
                                       "cat status limits").split())
        assert facts.startswith("colld ") and "Seccomp: 2" in facts
        assert "Max locked memory unlimited" in facts

        # The first rank waits for the second throughout the upgrade, however slow that is.
        first = machine.rank(0, "/run/colld/colld.sock")
        eventually(lambda: "nobody" in machine.shell("collctl jobs"), "the rank has arrived")
        assert "stopped" in machine.shell("""rank=$(cat /run/rank0)
            kill -STOP $rank; until grep -q stopped /proc/$rank/status; do :; done
            collctl jobs; kill -CONT $rank""")
        assert "keeps its old version" in machine.shell(f"{INSTALL} {packages}/colld_*.deb")
        for rank in first, machine.rank(1, "/run/other/socket"):
            assert rank.wait(200).returncode == 0, rank.output()
        assert guest.counters()["rcvd_pkts"] > 2 * MIB / 4096
        eventually(lambda: machine.unit() != before, "the watchdog is fed")
        assert machine.unit()["MainPID"] == before["MainPID"]


def guide():
    """The commands of the administrator's guide: where each runs, and its text."""
    page = (ROOT / "docs/administration.md").read_text()
    return [(where, text.replace("\n" + 8 * " ", "\n"))
            for where, text in re.findall(r"^    (\w+)# (.*(?:\n {8}.*)*)", page, re.M)]


@pytest.fixture
def nodes(packages):
    cluster = PackagedCluster()
    try:
        cluster.boot()
        for package in packages.glob("*.deb"):
            shutil.copy(package, cluster.shared)
        yield cluster
    finally:
        cluster.sandbox.close()


@needs_namespaces
def test_a_new_administrator_follows_the_guide(nodes):
    def ask(verb):
        return json.loads(nodes.shell("n3", f"collctl --json {verb}"))

    def running():
        return [job["label"] for job in ask("jobs")["jobs"] for group in job["groups"]
                if group["state"] in ("running", "waiting")]

    job, trees, checked = None, [], set()
    for where, command in guide():
        if command.endswith("&"):
            job = nodes.start(where, command.rstrip("&"))
            eventually(running, "the job runs")
            continue
        daemon = "--reinstall" in command and nodes.shell(where, "cat /run/colld.pid").strip()
        nodes.shell(where, command)
        if command in ("collctl push fabric.conf", "collctl rollback"):
            eventually(lambda: nodes.run("all", "collctl status").status == 0, "all agree")
            trees.append(ask("tree")["algorithm"])
        elif command.startswith("collctl tree"):
            assert trees[1] == "drawn" != trees[0]
            eventually(lambda: "star" in nodes.shell(where, command), "the job uses the tree")
            assert running()
            checked.add("tree")
        elif command.startswith("collctl drain"):
            assert not running() and job.wait(PATIENCE) == 0
            checked.add("drain")
        elif daemon:
            assert "(deleted)" in nodes.shell(where, f"readlink /proc/{daemon}/exe")
            checked.add("upgrade")
    assert checked == {"tree", "drain", "upgrade"} and trees[2:] == trees[:1]
    assert "Out of bounds values : 0 OK" in (nodes.shared / "job.log").read_text()
    assert nodes.shell("n2", "collctl config") == nodes.shell(
        "n2", "scontrol show topology | collctl import slurm - --link-rate 100Gbit")
    nodes.shell("n2", "srun -N 4 collbench all -b 1K -e 1K -n 1")
    nodes.shell("n4", """test -s /var/lib/colld/config; dpkg --purge colld
        test -e /etc/colld/key; test ! -e /var/lib/colld""")
