"""Running `mdf ingest` in the background as uploads arrive."""

import logging
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

QUIET_SECONDS = 1.0  # phones send several zips at once
RETRY_SECONDS = 60.0
# A run looks over the whole inbox and locks the study, so the longer it took, the longer the next one waits.
REST_PER_SECOND_RUN, LONGEST_REST = 4, 600.0
log = logging.getLogger("collector")


class BackgroundIngest:
    """One run at a time, in a process of its own, so that it can neither slow nor crash the server."""

    def __init__(self, inbox: Path, study: Path, options: list[str]) -> None:
        self._inbox = inbox
        self._arguments = ["ingest", str(inbox.absolute()), f"--study={study}", *options]
        self._wanted, self._stopping = threading.Event(), threading.Event()
        self._process: subprocess.Popen[str] | None = None
        self.last_result = "No ingest has run yet."

    def start(self) -> None:
        threading.Thread(target=self._work, daemon=True).start()
        if any(self._inbox.glob("[!.]*.zip")):
            self.request()

    def request(self) -> None:
        self._wanted.set()

    def stop(self) -> None:
        self._stopping.set()
        if self._process:
            self._process.terminate()  # the study survives this, and the next run finishes the work

    def _work(self) -> None:
        failed = False
        while self._wanted.wait(RETRY_SECONDS if failed else None) or failed:
            if self._stopping.wait(QUIET_SECONDS):
                return
            self._wanted.clear()
            began = time.monotonic()
            failed, self.last_result = self._run()
            log.log(logging.ERROR if failed else logging.INFO, "Ingest: %s", self.last_result)
            self._stopping.wait(min((time.monotonic() - began) * REST_PER_SECOND_RUN, LONGEST_REST))

    def _run(self) -> tuple[bool, str]:
        """Run one ingest. Returns whether it failed, and what it printed."""
        environment = {name: value for name, value in os.environ.items() if not name.endswith("_TOKEN")}
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "mdf", *self._arguments],
                stdin=subprocess.DEVNULL,  # nobody is there to agree to a loss of rows
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                env=environment,
            )
        except OSError as error:  # such as a passing lack of memory, which must not end the thread
            return True, f"It could not start: {error}"
        output = self._process.communicate()[0].strip()
        if code := self._process.returncode:
            return True, f"It failed with status {code}, and will be tried again. Uploads are kept.\n{output}"
        return False, output
