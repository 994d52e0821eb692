"""Nodes on which packages can be installed: each has a private overlay of this machine's files, a
network of its own, and Slurm. The checkout is hidden from them."""
import shlex
from pathlib import Path

from cluster import eventually
from testnet.sandbox import Sandbox, Watch

TESTS = Path(__file__).resolve().parent
NODES = ["n1", "n2", "n3", "n4"]
PATH = "/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"

SLURM_CONF = """ClusterName=test
SlurmctldHost=n1
SlurmUser=root
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/run/slurm
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
TopologyPlugin=topology/tree
NodeName=n[1-4]
PartitionName=all Nodes=ALL Default=YES
"""
TOPOLOGY_CONF = """SwitchName=left Nodes=n[1-2]
SwitchName=right Nodes=n[3-4]
SwitchName=top Switches=left,right
"""

COMMON = """
ip link add wire up type bridge
mkdir /run/shared /run/munge
mungekey --create --keyfile /run/munge.key
munged --force --key-file /run/munge.key --log-file /run/munged.log --seed-file /run/munge.seed
"""

# In new mount, UTS and network namespaces. Nothing that follows pivot_root can reach the machine.
NODE = """
mkdir -p $1/upper $1/work $1/root
mount -t overlay -o lowerdir=/,upperdir=$1/upper,workdir=$1/work overlay $1/root
cd $1/root
rm -rf etc/colld etc/hosts etc/slurm/* etc/apt/sources.list* var/lib/colld
rm -f var/lib/man-db/auto-update
mount -t tmpfs -o mode=755 tmpfs run
mkdir -p run/munge run/slurm run/tmp run/old shared usr/local/sbin
for path in dev proc sys run/munge; do mount --rbind /$path $path; done
mount --bind /run/shared shared
cp /run/hosts etc
cp /run/slurm.conf /run/topology.conf etc/slurm
cp "$2/launchers/systemctl" usr/local/sbin
[ ! -d ".$2" ] || mount -t tmpfs tmpfs ".$2/.."
pivot_root . run/old
umount -l /run/old
hostname ${1##*/}
ip link set lo up
echo $$ >/shared/.${1##*/}
exec sleep infinity
"""


class PackagedCluster:
    """Commands run as root, in a directory that the nodes share."""

    def __init__(self):
        self.sandbox, self.pids = Sandbox(), {}
        self.shared = self.sandbox.path("/run/shared")

    def boot(self):
        hosts = "".join(f"192.0.2.{node[1:]} {node}\n" for node in NODES)
        for name, text in [("hosts", f"127.0.0.1 localhost\n{hosts}"), ("slurm.conf", SLURM_CONF),
                           ("topology.conf", TOPOLOGY_CONF)]:
            self.sandbox.path(f"/run/{name}").write_text(text)
        self.sandbox.shell(f"PATH={PATH}{COMMON}")
        for node in NODES:
            self.add(node)
        self.shell("n1", "slurmctld")
        self.shell("all", "slurmd")
        eventually(lambda: self.shell("n1", "sinfo -h -o %t").split() == ["idle"], "Slurm is up")

    def add(self, node):
        holder = self.sandbox.start(["unshare", "--mount", "--uts", "--net", "sh", "-ec", NODE, "-",
                                     f"/run/{node}", str(TESTS)], {"PATH": PATH})
        mark = self.shared / f".{node}"
        eventually(lambda: holder.poll() is not None or mark.exists() and mark.read_text(),
                   f"{node} is made")
        self.pids[node] = mark.read_text().strip()
        self.sandbox.shell(f"ip link add {node} up master wire type veth peer eth0 "
                           f"netns {self.pids[node]}")
        self.shell(node, f"ip address add 192.0.2.{node[1:]}/24 dev eth0; ip link set eth0 up")

    def command(self, node, script):
        return ["nsenter", "-t", self.pids[node], "-m", "-u", "-n", "env", "-i", "--chdir=/shared",
                f"PATH={PATH}", "DEBIAN_FRONTEND=noninteractive", "sh", "-ec", script]

    def start(self, node, script):
        return self.sandbox.start(self.command(node, script))

    def run(self, where, script):
        """On one node, or on "all"."""
        nodes = NODES if where == "all" else [where]
        return self.sandbox.run([self.command(node, script) for node in nodes], watch=Watch(200))

    def shell(self, where, script):
        done = self.run(where, script)
        assert done.status == 0, f"{where}# {shlex.quote(script)}\n{done.stdout}{done.stderr}" + \
            self.run("all", "tail -q /run/colld.log || true").stdout
        return done.stdout
