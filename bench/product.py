"""Configures, runs and observes the Onefold binary."""

import os
import re
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pika

from .databases import Database
from .people import FIELDS
from .report import check

BROKER = os.environ["ONEFOLD_TEST_RABBITMQ"]
CHANGES = "onefold.changes.client"
PATIENCE = 3600


def broker_channel() -> Any:
    return pika.BlockingConnection(pika.URLParameters(f"{BROKER}?heartbeat=0")).channel()


def until(what: str, holds: Callable[[], object], every: float = 0.01) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        check(time.monotonic() < deadline, f"it never came to pass that {what}")
        time.sleep(every)


def table_source(database: Database, capture: str = "log") -> str:
    stamp = "audit_column = 'updated_at'" if capture == "audit" else ""
    return (
        f"url = '{database.url}'\ntable = 'customer'\ncapture = '{capture}'\nbackref = 'golden_id'\n{stamp}"
    )


class Service:
    def __init__(self, folder: Path, args: tuple[str, ...]) -> None:
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.monitor = f"127.0.0.1:{free.getsockname()[1]}"
        self.log = folder / f"{args[0]}.log"
        with self.log.open("w") as log:
            command = [os.environ["ONEFOLD"], "--monitor", self.monitor, *args]
            environment = {**os.environ, "ONEFOLD_LISTEN": "127.0.0.1:0"}
            self.process = subprocess.Popen(command, cwd=folder, stderr=log, env=environment)

    def await_log(self, pattern: str) -> str:
        def found() -> re.Match[str] | None:
            check(self.process.poll() is None, f"a service has exited:\n{self.log.read_text()}")
            return re.search(pattern, self.log.read_text())

        until(f"the log holds '{pattern}'", found)
        return re.findall(pattern, self.log.read_text())[0]

    def metric(self, name: str) -> float:
        with urllib.request.urlopen(f"http://{self.monitor}/metrics") as answer:
            values = re.findall(rf"^onefold_{name}\S* (\S+)$", answer.read().decode(), re.MULTILINE)
        return sum(map(float, values))

    def megabytes(self, which: str = "VmHWM") -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{which}:\s+(\d+)", status)[0]) * 1024 / 1e6

    def cpu_seconds(self) -> float:
        ticks = Path(f"/proc/{self.process.pid}/stat").read_text().split()[13:15]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.process.send_signal(how)
        self.process.wait()


class Onefold:
    """A folder with a config. With no `store`, it is the embedded default."""

    def __init__(self, folder: Path, store: Database | None) -> None:
        self.folder, self.store = folder, store
        self.services: list[Service] = []

    def configure(self, sources: dict[str, str]) -> None:
        text = f"store = '{self.store.url}'\nbroker = '{BROKER}'\n" if self.store else ""
        text += "[entities.client]\nregion = 'US'\n[entities.client.fields]\n"
        text += "".join(f"{name} = '{kind}'\n" for name, kind in FIELDS.items())
        for source, settings in sources.items():
            text += (
                f"[sources.{source}]\nentity = 'client'\nkey = 'id'\n{settings}\n[sources.{source}.fields]\n"
            )
            text += "".join(f"{name} = '{name}'\n" for name in FIELDS)
        (self.folder / "onefold.toml").write_text(text)

    def start(self, *args: str) -> Service:
        self.services.append(Service(self.folder, args))
        return self.services[-1]

    def command(self, *args: object) -> str:
        command = [os.environ["ONEFOLD"], *map(str, args)]
        done = subprocess.run(command, cwd=self.folder, check=False, capture_output=True, text=True)
        check(done.returncode == 0, f"{command}: {done.stdout[:2000]}{done.stderr[:2000]}")
        return done.stdout

    def wait(self) -> None:
        self.command("wait", "--timeout", PATIENCE)

    def stop(self, *names: str) -> None:
        """The services of these names, or all."""
        for service in [service for service in self.services if not names or service.log.stem in names]:
            service.stop()
            self.services.remove(service)


@contextmanager
def onefold(store: Database | None, sources: dict[str, str]) -> Iterator[Onefold]:
    channel = broker_channel()
    for queue in (CHANGES, *(f"onefold.golden.client.{source}" for source in sources)):
        channel.queue_delete(queue)
    channel.connection.close()
    with tempfile.TemporaryDirectory(prefix="onefold-bench.") as folder:
        product = Onefold(Path(folder), store)
        product.configure(sources)
        try:
            yield product
        finally:
            product.stop()
