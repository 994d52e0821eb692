"""Daemons on shaped cables that can be cut, with the puppets of cluster.py as their ranks."""
from cluster import Cluster, switched
from testnet import sandbox
from testnet.network import HOME, Network


class ShapedCluster(Cluster):
    """Ranks and collctl run outside the namespaces, and need only their daemon's socket."""

    def __init__(self, build, shape, rate="100Mbit"):
        self.network = Network(shape, rate)
        super().__init__(build, switched(self.network.shape.daemons), start=False)

    def __enter__(self):
        try:
            self.network.start_daemons(self.build)
        except BaseException:
            self.close()
            raise
        self.daemons = dict(enumerate(self.network.daemons))
        return self

    def close(self):
        for node in self.nodes[:len(self.network.daemons)]:
            (self.directory / f"n{node}.log").write_text(self.network.daemon_log(node))
        super().close()
        self.network.sandbox.close()

    def socket(self, node):
        return self.network.sandbox.path(f"{HOME}/n{node}/colld.sock")

    def start(self, node):
        self.daemons[node] = self.network.start_daemon(self.build, node)

    def kill(self, node):
        sandbox.kill(self.daemons.pop(node))

    def carried(self, *cables):
        """The bytes so far on these cables, in both directions."""
        sent = self.network.bytes_sent()
        return sum(sent[a, b] + sent[b, a] for a, b in cables)
