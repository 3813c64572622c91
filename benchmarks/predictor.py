"""The prediction server under the DeepAPP paper's 443 users, beside its own empty endpoint.

    python benchmarks/predictor.py [--model MODEL]

It starts its own server on loopback. Each request reports a use, ends a slot that the personal agent learns
from, is synced to disk, and gets the next slot's set. The general cycle runs once, under load. The times are
past ones, so the one request that starts the cycle waits for it.
"""

import argparse
import asyncio
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import mdf

USERS, APPS, HISTORY = 443, 40, 100
MIDNIGHT, SLOT = 1_709_510_400_000, 300_000
WARM_ROUNDS = 3  # so that every measured decision has an ended slot and a buffer to learn from
TURNS = 8  # of each kind of request, alternating with the empty endpoint, as the machine's speed drifts
LONGEST_PHASE = 10  # seconds
CHECKOUT = Path(__file__).parents[1]
EMPTY = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"


def trained(folder: Path) -> Path:
    """A model of the default size, with every sensor. Its speed does not depend on how long it trained."""
    raw = mdf.simulate(folder / "raw", participants=2, days=3, seed=1)
    mdf.ingest(raw.uploads, folder / "study", roster=raw.roster, timezone=raw.timezone)
    mdf.train("apps", folder / "study", folder / "model", options={"steps": 50})
    return folder / "model"


@contextmanager
def running(model: Path, folder: Path) -> Iterator[tuple[int, list[str]]]:
    """A server's port, and its users' credentials."""
    command = [sys.executable, "-m", "mdf", "serve", str(model), f"--state={folder / 'state'}"]
    env, log = os.environ | {"MDF_TOKEN": secrets.token_hex()}, folder / "log"
    if (folder / "study").exists():
        command.append(f"--study={folder / 'study'}")
    issue = [f"--issue=u{user}" for user in range(USERS)]
    credentials = subprocess.check_output([*command, *issue], cwd=CHECKOUT, env=env, text=True).split()
    with log.open("w") as output:
        server = subprocess.Popen([*command, "--port=0"], cwd=CHECKOUT, env=env, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 90
        while not (found := re.search(r"running on http://127\.0\.0\.1:(\d+)", log.read_text())):
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(log.read_text())
            time.sleep(0.05)
        yield int(found[1]), credentials
    finally:
        server.kill()
        server.wait()


def counted(slot: int) -> dict:
    return {"poi_counts": {"cafe": slot % 7, "office": 9}, "readings": {"at_home": False, "plugged": True}}


def still(_slot: int) -> dict:
    return counted(0)


def located(slot: int) -> dict:
    return {"position": {"latitude": 45 + slot % 7 / 100, "longitude": 9.0}, "readings": {"plugged": True}}


class Phones:
    """Makes rounds of requests, in which each user asks about the next slot."""

    def __init__(self, credentials: list[str], start: int) -> None:
        self.credentials, self.time, self.random = credentials, start, np.random.default_rng(0)

    def rounds(self, count: int, context: Callable[[int], dict], uses: int = 1) -> list[list[bytes]]:
        """The requests of each user."""
        times = [self.time + SLOT * (number + 1) for number in range(count)]
        self.time = times[-1]
        return [
            [self._request(own, at, context(at // SLOT), uses) for at in times] for own in self.credentials
        ]

    def _request(self, credential: str, at: int, context: dict, uses: int) -> bytes:
        opened = [
            {"app": f"com.example.app{app % APPS}", "time": (t := at - 1000 - number * 600_000), "local": t}
            for number, app in enumerate(self.random.zipf(1.3, uses).tolist())
        ]
        body = json.dumps({"time": at, "local": at, "context": context, "uses": opened})
        return (
            f"POST /decide HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {credential}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        ).encode()


async def send(port: int, by_user: list[list[bytes]], connections: int) -> tuple[float, np.ndarray]:
    """Requests a second, and each one's milliseconds. A user keeps to one connection, to stay in order."""
    waits, began = [], time.perf_counter()

    async def connection(users: list[list[bytes]]) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in (request for turn in zip(*users, strict=True) for request in turn):
            if (sent := time.perf_counter()) > began + LONGEST_PHASE:
                break
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0]))
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(body.decode())
            waits.append(time.perf_counter() - sent)
        writer.close()

    await asyncio.gather(*(connection(by_user[number::connections]) for number in range(connections)))
    return len(waits) / (time.perf_counter() - began), np.array(waits) * 1000


async def measure(port: int, credentials: list[str]) -> None:
    phases = [
        ("phones lying still", still, 4, 32),
        ("new POI counts", counted, 4, 32),
        ("new coordinates", located, 4, 32),
        ("still, all at once", still, 4, USERS),
        ("still, one at a time", still, 2, 1),
    ]
    rounds = 1 + WARM_ROUNDS + TURNS * sum(count for _, _, count, _ in phases)
    phases.append(("still, over a cycle", still, 3, 32))
    phones = Phones(credentials, MIDNIGHT - (rounds + 2) * SLOT)
    await send(port, phones.rounds(1, still, HISTORY), 32)
    await send(port, phones.rounds(WARM_ROUNDS, still), 32)
    print(f"{USERS} users{'':<19}in flight  per second  of empty   p50 ms   p95 ms   p99 ms   max ms")
    for name, context, count, connections in phases:
        empty, served = [], []
        for _ in range(TURNS):
            empty.append(await send(port, [[EMPTY] * 2 * count] * USERS, connections))
            served.append(await send(port, phones.rounds(count, context), connections))
        for label, turns in (("empty endpoint", empty), (f"  {name}", served)):
            rate, waits = rate_of(turns), np.concatenate([waits for _, waits in turns])
            spread = "".join(f"{wait:9.1f}" for wait in np.percentile(waits, [50, 95, 99, 100]))
            print(f"{label:<28}{connections:9}{rate:12,.0f}{rate / rate_of(empty):10.2f}{spread}")


def rate_of(turns: list[tuple[float, np.ndarray]]) -> float:
    return sum(len(waits) for _, waits in turns) / sum(len(waits) / rate for rate, waits in turns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="with 5-minute slots; default: trained on a simulation")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with running(model.resolve() if model else trained(folder), folder) as (port, credentials):
            asyncio.run(measure(port, credentials))


if __name__ == "__main__":
    main()
