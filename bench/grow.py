"""Ten times the records, against the same work on the run's own."""

from .loop import on_servers
from .people import People, generate
from .report import Run, check, growth, percentile


def measure(people: People) -> tuple[float, float, float, float]:
    with on_servers(people) as loop:
        seconds, transformer = loop.load()
        check(loop.store.value("SELECT count(*) FROM client_links") == people.rows, "rows have no link")
        loop.vacuum()
        agent = loop.product.services[1].megabytes()
        return seconds, transformer.megabytes(), percentile(loop.to_golden("bank"), 0.5), agent


def run(run: Run) -> None:
    base = measure(run.people)
    grown = measure(generate(run.people.folder / "grown", 10 * run.people.rows, run.people.seed))
    growth("First load of ten times the records", grown[0], base[0], "s", 12)
    growth("The transformer's peak memory", grown[1], base[1], "MB", 12)
    growth("Commit to golden record, p50", grown[2], base[2], "ms", 1.5)
    growth("The peak memory of both agents, in one process", grown[3], base[3], "MB", 1.25)
