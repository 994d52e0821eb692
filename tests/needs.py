"""Skipping a test on a machine that lacks what it needs."""
import os
import shutil

import pytest

from testnet import sandbox

# A command prefix, for processes, a network and a host name of its own.
APART = [*sandbox.NEW_PID_NAMESPACE, "--net", "--uts"]
NO_NAMESPACES = sandbox.unavailable()
needs_namespaces = pytest.mark.skipif(bool(NO_NAMESPACES), reason=NO_NAMESPACES)


def need(*programs):
    for program in programs:
        if not shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin"):
            pytest.skip(f"{program} is not installed")
