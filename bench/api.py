"""Each API route and console page, from one client that keeps its connection."""

import http.client
import json
import time
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from .applications import sample
from .people import People
from .product import Onefold
from .report import check, figure, percentile, ratio

Request = tuple[str, str, object]


class Client:
    def __init__(self, product: Onefold) -> None:
        token = product.command("token", "create", "--role", "admin").strip()
        self.service = product.start("api")
        self.connection = http.client.HTTPConnection(self.service.await_log(r"http://([0-9.:]+)"))
        self.connection.request("GET", f"/sign-in?token={token}")
        with self.connection.getresponse() as answer:
            answer.read()
            self.headers = {
                "Authorization": f"Bearer {token}",
                "Cookie": answer.headers["Set-Cookie"].split(";")[0],
            }

    def send(self, method: str, path: str, body: object = None) -> bytes:
        self.connection.request(
            method, path, None if body is None else json.dumps(body).encode(), self.headers
        )
        answer = self.connection.getresponse()
        text = answer.read()
        check(answer.status < 300, f"{method} {path} gave {answer.status}: {text[:300]!r}")
        return text

    def times(self, requests: Iterable[Request]) -> list[float]:
        times = []
        for request in requests:
            start = time.perf_counter()
            self.send(*request)
            times.append(1000 * (time.perf_counter() - start))
        return times


def run(product: Onefold, people: People, splink_ms: float | None) -> None:
    start, client = time.perf_counter(), Client(product)
    client.send("GET", "/v1/client?q=smith")
    figure("The API's start, until it can search", time.perf_counter() - start, "s")
    keys = sample(people.keys("bank"), 1000, 2)
    records: list[Any] = [json.loads(client.send("GET", f"/v1/client/by-source/bank/{key}")) for key in keys]
    records = list({record["id"]: record for record in records if record["fields"]["last_name"]}.values())
    samples = [{"fields": {**record["fields"], "email": None}} for record in records]

    times = client.times(("POST", "/v1/client/match", body) for body in samples)
    ratio("`match` over HTTP, p50, against Splink", percentile(times, 0.5), splink_ms, "ms", 100)
    figure("The same, p99", percentile(times, 0.99), "ms", 10)
    best = [
        json.loads(client.send("POST", "/v1/client/match", body))["matches"][:1] for body in samples[:100]
    ]
    right = sum(
        match["id"] == record["id"] for top, record in zip(best, records, strict=False) for match in top
    )
    check(right >= 0.9 * len(best), "`match` does not find the clients that it has")

    def report(name: str, requests: Iterable[Request], most: float | None = 100) -> None:
        first, *rest = client.times(requests)
        figure(
            f"{name}, p99 (p50 {percentile(rest, 0.5):.2g}, first {first:,.1f})",
            percentile(rest, 0.99),
            "ms",
            most,
        )

    def get(name: str, path: str, count: int = 200, most: float = 100) -> None:
        def filled(record: Any) -> str:
            fields = {name: quote(value or "x") for name, value in record["fields"].items()}
            return path.format(id=record["id"], **record["links"][0], **fields)

        report(name, (("GET", filled(record), None) for record in records[:count]), most)

    get("Read by id", "/v1/client/{id}", 1000, 5)
    get("Read by key", "/v1/client/by-source/{source}/{key}")
    for part in ("history", "provenance", "neighbours"):
        get(f"Read {part}", f"/v1/client/{{id}}/{part}", 50)
    get("A page of records", "/v1/client?after={id}")
    get("A page of changes", "/v1/client/changes?after={id}")
    get("Search, with a slip", "/v1/client?q={first_name}+{last_name}x")
    get("Search, by town", "/v1/client?q={city}")
    report("`clean`", (("POST", "/v1/client/clean", body) for body in samples[:200]))
    get("Console: a client", "/console/client/{id}", 100)
    get("Console: search", "/console/client/search?q={first_name}+{last_name}", 100)
    for page in ("", "review", "model", "parked", "audit"):
        get(f"Console: {page or 'overview'}", f"/console/client/{page}".rstrip("/"), 12)
    for path in ("/metrics", "/readyz", "/openapi.json", "/v1/_parked"):
        get(f"`{path}`", path, 20)
    edit = {"fields": {"phone": "2125550142"}}
    report("Edit", (("PATCH", f"/v1/client/{record['id']}", edit) for record in records[:100]))
    report("Delete", (("DELETE", f"/v1/client/{record['id']}", None) for record in records[:100]))
    report("Create or link", (("POST", "/v1/client", body) for body in samples[:200]))
    figure("The API's peak memory", client.service.megabytes(), "MB")
