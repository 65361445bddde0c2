"""Hands a run's rows to the loggers that gin selects, so that one which fails or hangs costs the run nothing."""

import contextlib
import copy
import json
import queue
import sys
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from dopamine_cs.base import files
from dopamine_cs.base.stopping import StopRequest
from dopamine_cs.config import methods
from dopamine_cs.config.loading import Config
from dopamine_cs.config.settings import Choice
from dopamine_cs.loggers import Logger, RunInfo
from dopamine_cs.runs.folder import RunFolder

Deliver = Callable[[Iterable[dict[str, Any]]], None]
_SECONDS_AT_THE_END, _SECONDS_ON_A_SIGNAL = 120, 5


@contextlib.contextmanager
def to_loggers(config: Config, folder: RunFolder, stop: StopRequest) -> Iterator[Deliver]:
    """Gives a function that takes all the rows so far. Each logger gets those that it has not had."""
    couriers = [_Courier(choice, config, folder) for choice in config.runner.loggers or ()]

    def deliver(rows: Iterable[dict[str, Any]]) -> None:
        listed = list(rows)
        for courier in couriers:
            courier.inbox.put(listed)

    try:
        yield deliver
    finally:
        for courier in couriers:
            courier.inbox.put(None)
        start = time.monotonic()
        for courier in couriers:
            while courier.is_alive():
                if time.monotonic() - start > (_SECONDS_ON_A_SIGNAL if stop.signal else _SECONDS_AT_THE_END):
                    courier.complain("is still busy, and is left behind")
                    break
                courier.join(0.1)


class _Courier(threading.Thread):
    def __init__(self, choice: Choice, config: Config, folder: RunFolder):
        super().__init__(name=choice.cls.__name__, daemon=True)
        self.inbox: queue.SimpleQueue[list[dict[str, Any]] | None] = queue.SimpleQueue()
        self._choice, self._config, self._folder = choice, config, folder
        own = sorted((name, repr(value)) for name, value in config.logging.items() if f".{self.name}." in f".{name}")
        # With other settings it may write to another place, which has had no rows.
        self._receipt_file = folder.receipts / f"{self.name}_{files.digest(own)[:8]}.json"
        self._receipt: dict[str, Any] = {"id": uuid.uuid4().hex, "iterations": []}
        with contextlib.suppress(OSError, ValueError, TypeError):
            self._receipt |= json.loads(self._receipt_file.read_bytes())
        self._logger: Logger | None = None
        self._complaints: set[str] = set()
        self.start()

    def run(self) -> None:
        tried = set(self._receipt["iterations"])
        while (rows := self.inbox.get()) is not None:
            due = [row for row in rows if row["iteration"] not in tried]
            if due and self._logger is None:
                with self._guarded():
                    self._open()
            for row in due if self._logger is not None else ():
                tried.add(row["iteration"])
                with self._guarded():
                    self._log(row)
        if self._logger is not None:
            with self._guarded():
                self._logger.close()

    def complain(self, what: str) -> None:
        if what not in self._complaints:
            self._complaints.add(what)
            advice = "The run is unharmed. Once that is mended, the same command sends the rows that were missed."
            print(f"The logger {self.name} of {self._folder.path.name} {what}. {advice}", file=sys.stderr, flush=True)

    def _open(self) -> None:
        config, logger = self._config, self._choice()
        plain = {n: v if isinstance(v, int | float | str | None) else repr(v) for n, v in config.values.items()}
        method = config.origin.method or methods.split_off_method(config.values)[0]
        self._write_receipt()
        logger.open(
            RunInfo(self._receipt["id"], self._folder.path.absolute(), method, config.game, config.runner.seed, plain)
        )
        self._logger = logger

    def _log(self, row: dict[str, Any]) -> None:
        assert self._logger is not None
        self._logger.log(copy.deepcopy(row))
        self._receipt["iterations"].append(row["iteration"])
        self._write_receipt()

    def _write_receipt(self) -> None:
        files.write_text(self._receipt_file, json.dumps(self._receipt))

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:  # Even sys.exit.
            own = tuple(self._config.code.sources)
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith(own)]
            place = f" at {frames[-1].filename}, line {frames[-1].lineno}," if frames else ""
            self.complain(f"failed{place} with {type(error).__name__}: {str(error).rstrip('.'):.500}")
