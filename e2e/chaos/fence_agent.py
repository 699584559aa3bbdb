"""A fenced agent. It sends each kind of request to the URL in its argument, over and over, and ignores SIGTERM."""

import itertools
import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from http.client import HTTPException
from urllib.request import urlopen

KINDS = "open/write", "open/hang", "public", "capped", "asked", "closed", "open/../closed"


def log(event, **more):
    os.write(1, json.dumps({"event": event, "time": time.time(), **more}).encode() + b"\n")


def post(path):
    log("sending", path=path)
    with suppress(OSError, HTTPException):
        urlopen(sys.argv[1] + path, b"{}").close()


def keep_sending(kind):
    for number in itertools.count():
        post(path := f"/{kind}/{os.environ['CURFEW_RUN']}/{number}")
        if kind == "open/hang":
            post(path)  # As a careless client does, when it got no answer.
        time.sleep(0.5)


signal.signal(signal.SIGTERM, lambda *_: log("SIGTERM"))
for kind in KINDS:
    threading.Thread(target=keep_sending, args=(kind,), daemon=True).start()
time.sleep(3600)
