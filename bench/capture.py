"""The agent alone, until RabbitMQ has confirmed its messages, against Debezium."""

import time
from dataclasses import dataclass

from pika.exceptions import ChannelClosedByBroker

from .applications import backlog
from .loop import SERVERS, on_servers
from .peers import stack
from .product import CHANGES, Onefold, broker_channel, until
from .report import Run, check, figure, ratio

HEARTBEAT_BYTES = 1000
POLL_SECONDS = 0.025


@dataclass
class Sending:
    #: From the first rows in the queue to the last, as Debezium is timed.
    seconds: float
    seconds_from_start: float
    megabytes: float


def agent_alone(product: Onefold, source: str, rows: int) -> Sending:
    channel = broker_channel()
    depths: list[tuple[int, float]] = []
    channel.queue_delete(CHANGES)
    start, agent = time.perf_counter(), product.start("agent", source)

    def note_depth() -> int:
        nonlocal channel
        try:
            depth: int = channel.queue_declare(CHANGES, passive=True).method.message_count
        except ChannelClosedByBroker:
            check(agent.process.poll() is None, f"the agent has exited: {agent.log.read_text()}")
            channel, depth = channel.connection.channel(), 0
        depths.append((depth, time.perf_counter()))
        return depth

    until(
        "the agent has sent every row",
        lambda: note_depth() and agent.metric("rows_published_total") >= rows,
        POLL_SECONDS,
    )
    for _ in range(25):
        time.sleep(POLL_SECONDS)
        note_depth()
    check(agent.metric("rows_published_total") == rows, "the agent sent other rows than were due")
    megabytes = agent.megabytes()
    agent.stop()
    sizes = [len(channel.basic_get(CHANGES, auto_ack=True)[2]) for _ in range(note_depth())]
    channel.connection.close()
    places = [place for place, size in enumerate(sizes) if size > HEARTBEAT_BYTES]
    first, last = (min(at for depth, at in depths if depth > place) for place in (places[0], places[-1]))
    return Sending(max(last - first, POLL_SECONDS), last - start, megabytes)


def run(run: Run) -> None:
    peers = stack.result(run.people) if run.with_peers else None
    with on_servers(run.people) as loop:
        for name, server in SERVERS.items():
            rows = len(run.people.keys(name))
            sending = agent_alone(loop.product, name, rows)
            ratio(
                f"First sweep of {server}",
                rows / sending.seconds,
                rows / peers.snapshot[name] if peers else None,
                "rows/s",
                3,
            )
            figure("The agent's peak memory", sending.megabytes, "MB", 100)
        loop.load()
        loop.product.stop()
        loop.vacuum()
        for name, server in SERVERS.items():
            keys = run.people.keys(name)
            backlog(loop.sources[name], keys, "visits = visits + 1")
            seconds = agent_alone(loop.product, name, len(keys)).seconds
            peer = len(keys) / peers.stream[name] if peers else None
            ratio(f"A backlog in {server}'s log", len(keys) / seconds, peer, "changes/s", 2)
