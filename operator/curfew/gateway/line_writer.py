"""Writes lines to descriptors from a thread, so that a reader who stalls never stalls a clock."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

MAX_WAITING_BYTES = 16 * 1024 * 1024
# Each write takes the interpreter's lock from the event loop, so under load lines go out in batches.
_PAUSE = 0.02


class LineWriter:
    def __init__(
        self,
        descriptors: Sequence[int],
        on_written: Callable[[int], None] | None = None,
        on_failure: Callable[[OSError], None] | None = None,
    ) -> None:
        self._descriptors = descriptors
        self._on_written, self._on_failure = on_written, on_failure
        self._change = threading.Condition()
        self._lines: list[bytes] = []
        self._waiting_bytes = 0
        self._last_seq = 0
        threading.Thread(target=self._write_forever, daemon=True).start()

    def put(self, line: bytes, seq: int = 0) -> None:
        """Past the limit a line is dropped; in the ledger that shows as a gap in `seq`."""
        with self._change:
            if self._waiting_bytes < MAX_WAITING_BYTES:
                self._lines.append(line)
                self._waiting_bytes += len(line)
                self._last_seq = seq
                self._change.notify_all()

    def flush(self, timeout: float) -> None:
        with self._change:
            self._change.wait_for(lambda: not self._waiting_bytes, timeout)

    def _write_forever(self) -> None:
        while True:
            with self._change:
                self._change.wait_for(lambda: self._lines)
                lines, self._lines, seq = self._lines, [], self._last_seq
            batch = b"".join(lines)
            written = [self._write(descriptor, batch) for descriptor in self._descriptors]
            if all(written) and self._on_written:
                self._on_written(seq)
            with self._change:
                self._waiting_bytes -= len(batch)
                self._change.notify_all()
            time.sleep(_PAUSE)

    def _write(self, descriptor: int, batch: bytes) -> bool:
        try:
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(batch)
        except OSError as error:
            # With nobody left to read, the run's budgets must still hold.
            if self._on_failure:
                self._on_failure(error)
            return False
        return True


class LineWriterHandler(logging.Handler):
    def __init__(self, writer: LineWriter) -> None:
        super().__init__()
        self._writer = writer

    def emit(self, record: logging.LogRecord) -> None:
        self._writer.put(f"curfew gateway: {self.format(record)}\n".encode(errors="replace"))
