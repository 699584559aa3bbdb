"""Fills an archive as the collector would, and runs the commands on it."""

import json
from datetime import timedelta

import msgspec
from click.testing import CliRunner

from curfew.api.wire.ledger import Record
from curfew.archive.collect.updates import Sighting
from curfew.archive.database import Database
from curfew.archive.writer import store
from curfew.cli import main
from tests.reports.ledgers import START, Ledger


def curfew(*args, stdin=None):
    runner = CliRunner(env={"COLUMNS": "120", "FORCE_COLOR": None}, catch_exceptions=False)
    return runner.invoke(main, list(map(str, args)), input=stdin)


def records(ledger):
    return [msgspec.json.decode(line, type=Record) for line in ledger.lines]


def seen(name="research", *, at=0, labels=None, namespace="team", template=None, parent=None, cost=None, **status):
    """A run as the cluster has it; `at` is when it started, in seconds as in `Ledger`, or as a time."""
    time = (START + timedelta(seconds=at) if isinstance(at, int | float) else at).isoformat()
    metadata = {"name": name, "uid": f"{name}-uid", "namespace": namespace, "creationTimestamp": time, "labels": labels}
    status = {"phase": "Succeeded", "startTime": time, "parentUID": parent and f"{parent}-uid"} | status
    status |= {} if cost is None else {"usage": {"costUSD": cost}}
    status["labels"] = status.pop("counted", None)
    spec = {"templateRef": {"name": template}} if template else {}
    return Sighting.of({"metadata": metadata, "spec": spec, "status": status})


def waiting(*arguments):
    """The status of a run with a call that waits for approval for each of these."""
    call = {"server": "crm", "method": "tools/call", "tool": "pay", "since": START, "deadline": START}
    calls = [call | {"id": f"{number}-id", "call": number, "arguments": one} for number, one in enumerate(arguments, 1)]
    return {"phase": "Running", "pendingApprovals": calls, "pendingApprovalCount": len(calls)}


def said(action, by, **fields):
    return {"action": action, "time": START, "by": by, **fields}


def child_ledger(name, parent, at=0):
    return Ledger(name, at=at, parent={"name": parent, "uid": f"{parent}-uid"})


class Archive(Database):
    def __init__(self, location):
        super().__init__(location)
        self.location = location
        self.migrate()

    def add(self, *updates):
        """In one batch. A ledger stands for its lines."""
        return store(self, [one for item in updates for one in (records(item) if isinstance(item, Ledger) else [item])])

    def curfew(self, command, *args, stdin=None):
        return curfew(command, "--database", self.location, *args, stdin=stdin)

    def json(self, command, *args):
        result = self.curfew(command, "-o", "json", *args)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def usage(self, *args):
        return self.json("usage", "--since", "2000", *args)

    def costs(self, by, *args):
        """By key, or by the keys with `/` between them."""
        rows = self.usage("--by", by, *args)["rows"]
        return {"/".join(row[name] for name in by.split(",")): row["costUSD"] for row in rows}
