"""Running `mdf ingest` in the background as uploads arrive."""

import logging
import os
import subprocess
import sys
import threading
from pathlib import Path

QUIET_SECONDS = 1.0  # phones send several zips at once
RETRY_SECONDS = 60.0
log = logging.getLogger("collector")


class BackgroundIngest:
    """One run at a time, in a process of its own, so that it can neither slow nor crash the server."""

    def __init__(self, inbox: Path, study: Path, options: list[str]) -> None:
        self._inbox = inbox
        self._command = [
            sys.executable,
            "-m",
            "mdf",
            "ingest",
            str(inbox.absolute()),
            f"--study={study}",
            *options,
        ]
        self._wanted, self._stopping = threading.Event(), threading.Event()
        self._process: subprocess.Popen[str] | None = None
        self.last_result = "No ingest has run yet."

    def start(self) -> None:
        threading.Thread(target=self._work, daemon=True).start()
        if any(self._inbox.glob("*.zip")):
            self.request()

    def request(self) -> None:
        self._wanted.set()

    def stop(self) -> None:
        self._stopping.set()
        if self._process:
            self._process.terminate()  # the study survives this, and the next run finishes the work

    def _work(self) -> None:
        environment = {name: value for name, value in os.environ.items() if not name.endswith("_TOKEN")}
        failed = False
        while self._wanted.wait(RETRY_SECONDS if failed else None) or failed:
            if self._stopping.wait(QUIET_SECONDS):
                return
            self._wanted.clear()
            self._process = subprocess.Popen(
                self._command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
            )
            self.last_result = self._process.communicate()[0].strip()
            failed = self._process.returncode != 0
            log.log(logging.ERROR if failed else logging.INFO, "Ingest: %s", self.last_result)
