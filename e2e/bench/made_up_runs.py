"""Made-up runs of ten teams, as the archive hears of them."""

import random
import uuid
from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal

from curfew.api.wire.base import encode
from curfew.archive.collect.updates import Sighting

TEAMS = "search", "payments", "support", "ads", "mobile", "data", "security", "growth", "docs", "infra"
TEMPLATES = "fix-flaky-test", "triage", "review", "research"
MODELS = ("anthropic", "claude-sonnet-4-5"), ("openai", "gpt-4o")
TOOLS = ("github", "search_code"), ("crm", "create_order")


class MadeUpRun:
    def __init__(self, chance: random.Random, start: datetime, parent: "MadeUpRun | None" = None):
        self._chance, self.start, self._time, self._parent = chance, start, start, parent
        self.team = parent.team if parent else chance.choices(TEAMS, [1 / rank for rank in range(1, 11)])[0]
        self.uid, self.template = str(uuid.UUID(int=chance.getrandbits(128))), chance.choice(TEMPLATES)
        self.name = f"{self.template}-{self.uid[:5]}"
        self._seq = self._calls = 0
        self._usage = {"toolCalls": 0, "tokens": 0, "costUSD": Decimal(0), "estimatedCostUSD": Decimal(0)}

    def sighting(self, phase: str, **status: object) -> Sighting:
        metadata = {"namespace": self.team, "name": self.name, "uid": self.uid, "labels": {"team": self.team}}
        status = {
            "phase": phase,
            "startTime": self.start,
            "parentUID": self._parent and self._parent.uid,
            "budget": {"costUSD": 5},
            "usage": self._usage,
            **status,
        }
        metadata["creationTimestamp"] = self.start.isoformat()
        return Sighting.of({"metadata": metadata, "spec": {"templateRef": {"name": self.template}}, "status": status})

    def ledger(self, calls: int) -> Iterator[bytes]:
        yield self.line("run.started", budget={"costUSD": 5})
        for _ in range(calls):
            yield from self.call()
        yield self.line("run.ended", reason="RunEnded", message="", usage=self._usage, unresolvedCalls=[])

    def call(self) -> Iterator[bytes]:
        """Model calls and tool calls take turns."""
        self._calls += 1
        fields: dict[str, object] = {"call": self._calls}
        if self._calls % 2:
            server, model = self._chance.choice(MODELS)
            fields |= {"kind": "Model", "server": server, "method": "messages", "model": model}
            tokens, is_estimate = self._chance.randrange(2000, 60_000), self._chance.random() < 0.01
            cost = Decimal(3 * tokens + 15 * 500) / 10**6
            bill = {"inputTokens": tokens, "outputTokens": 500, "costUSD": cost, "estimated": is_estimate}
            used = {"tokens": tokens + 500, "costUSD": cost, "estimatedCostUSD": cost * is_estimate}
        else:
            server, tool = self._chance.choice(TOOLS)
            fields |= {"kind": "Tool", "server": server, "method": "tools/call", "tool": tool}
            bill, used = {}, {"toolCalls": 1}
        yield self.line("call.started", **fields, timeoutMs=60_000)
        took = self._chance.randrange(200, 9000)
        self._time += timedelta(milliseconds=took)
        self._usage = {name: amount + used.get(name, 0) for name, amount in self._usage.items()}
        ending = {"outcome": "Completed", "work": "Completed", "sideEffect": "None", "durationMs": took}
        yield self.line("call.ended", **fields, **ending, **bill)

    def line(self, event: str, **fields: object) -> bytes:
        self._seq += 1
        run = {"namespace": self.team, "run": self.name, "runUID": self.uid}
        return encode({"event": event, "v": 1, "seq": self._seq, "time": self._time, **run, **fields}) + b"\n"
