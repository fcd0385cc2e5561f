"""`onefold dedupe` against Splink."""

import os

from .peers import splink
from .people import FIELDS, People
from .processes import Finished, measure
from .report import Run, check, ratio


def own(people: People) -> Finished:
    fields = [f"--field={name}={kind}" for name, kind in FIELDS.items()]
    out = people.folder / "result"
    return measure(
        os.environ["ONEFOLD"], "dedupe", people.file, "--key=id", "--region=US", *fields, "--out", out
    )


def run(run: Run) -> None:
    ours = own(run.people)
    errors = 100 * (1 - run.people.f1(run.people.folder / "result/links.csv"))
    peer = splink.result(run.people) if run.with_peers else None
    ratio("`dedupe`, against Splink", ours.seconds, peer.seconds if peer else None, "s", 4)
    ratio("Its memory", ours.megabytes, peer.megabytes if peer else None, "MB", 2)
    ratio("Its errors, as 1 - F1", errors, 100 * (1 - run.people.f1(peer.links)) if peer else None, "%", 2)
    check(errors < 10, "the clusters are far from the truth")
