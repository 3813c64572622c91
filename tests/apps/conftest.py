import os
import re
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

CHECKOUT = Path(__file__).parents[2]
COMMANDS = {"collector": "collect", "predictor": "serve"}


@pytest.fixture
def start_server(tmp_path):
    """Start a server on a free loopback port. The result has `port`, `url`, `process`, `log`."""
    started = []

    def start(name, *arguments, env):
        log = tmp_path / f"{name}-{len(started)}.log"
        command = [sys.executable, "-m", "mdf", COMMANDS[name], *map(str, arguments), "--port", "0"]
        with log.open("w") as output:
            process = subprocess.Popen(
                command,
                cwd=CHECKOUT,
                env=os.environ | env,
                stdout=output,
                stderr=output,
            )
        started.append(process)
        deadline = time.monotonic() + 90
        while not (running := re.search(r"running on (http://127\.0\.0\.1:(\d+))", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        return SimpleNamespace(url=running[1], port=int(running[2]), process=process, log=log)

    yield start
    for process in started:
        process.kill()
        process.wait()
