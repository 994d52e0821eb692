"""Acting as other users."""
import os

import pytest

NOBODY, STRANGER = 65534, 54321
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="acting as other users needs root")


def user(uid):
    """May enter the test's directories, and has no other privilege."""
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", "--pdeathsig=KILL",
            "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
