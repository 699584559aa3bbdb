"""Chromium, kept from reaching anything but loopback."""

import os
import shutil
import subprocess

from tests.support.programs import cache_lock

_QUIET = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"


def launch_options():
    """For Playwright's `chromium.launch`."""
    with cache_lock("chromium"):
        if not shutil.which("chromium") and os.geteuid() == 0 and shutil.which("apt-get"):
            subprocess.run(["apt-get", "update"], check=True)
            packages = "chromium", "fonts-dejavu-core"
            subprocess.run(["apt-get", "install", "--yes", "--no-install-recommends", *packages], check=True)
    path = shutil.which("chromium")
    assert path, "These tests need `chromium` on the PATH."
    flags = [*(f"--{flag}" for flag in _QUIET.split()), "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    return {"executable_path": path, "args": flags, "chromium_sandbox": os.geteuid() != 0}
