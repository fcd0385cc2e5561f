"""Splink on DuckDB, with a model written for the generated people: splink_model PEOPLE_CSV LINKS_CSV."""

import json
import logging
import resource
import statistics
import sys
import time

import duckdb
import splink.comparison_level_library as level
import splink.comparison_library as compare
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

THRESHOLD = 0.9

# What a household shares counts once, and each blocking rule needs something personal to agree.
home = compare.CustomComparison(
    output_column_name="home",
    comparison_levels=[
        level.And(*(level.NullLevel(column) for column in ("phone", "street", "postcode"))),
        level.Or(
            level.ExactMatchLevel("phone"),
            level.And(level.ExactMatchLevel("postcode"), level.JaroWinklerLevel("street", 0.9)),
        ),
        level.Or(level.LevenshteinLevel("phone", 1), level.JaroWinklerLevel("street", 0.94)),
        level.ExactMatchLevel("postcode"),
        level.ExactMatchLevel("city"),
        level.ElseLevel(),
    ],
)
settings = SettingsCreator(
    link_type="dedupe_only",
    unique_id_column_name="id",
    comparisons=[
        compare.NameComparison("first_name"),
        compare.NameComparison("last_name"),
        compare.DateOfBirthComparison("dob", input_is_string=True),
        compare.EmailComparison("email"),
        home,
    ],
    blocking_rules_to_generate_predictions=[
        block_on("email"),
        block_on("first_name", "last_name"),
        *(block_on("dob", column) for column in ("last_name", "first_name", "postcode", "phone")),
        *(block_on("given", column) for column in ("phone", "postcode", "street")),
    ],
    retain_matching_columns=False,
)

start, db = time.perf_counter(), duckdb.connect()
db.execute("set enable_progress_bar = false")
db.execute(
    "create table people as select *, first_name[:3] as given from read_csv(?, all_varchar = true)",
    sys.argv[1:2],
)
api = DuckDBAPI(connection=db)
people = api.register("people")
linker = Linker(people, settings, log_level=logging.WARNING)
sure = [block_on("email"), block_on("first_name", "last_name", "dob"), block_on("first_name", "phone")]
linker.training.estimate_probability_two_random_records_match(sure, 0.8)
linker.training.estimate_u_using_random_sampling(max_pairs=1e7, seed=1)
for rule in (block_on("email"), block_on("first_name", "dob")):
    linker.training.estimate_parameters_using_expectation_maximisation(
        rule, estimate_without_term_frequencies=True
    )
edges = linker.inference.predict(threshold_match_weight=-5)
clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(edges, THRESHOLD)
seconds = time.perf_counter() - start
megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6

db.execute(f"copy (select id as key, cluster_id as id from {clusters.physical_name}) to '{sys.argv[2]}'")
for column in ("first_name", "last_name", "email"):
    linker.table_management.compute_tf_table(column)
calls = []
for offset in range(8):
    row = db.sql(f"select * replace ('new' as id) from people limit 1 offset {offset}").to_arrow_table()
    start = time.perf_counter()
    found = linker.inference.predict_between(people, api.register(row), threshold_match_probability=THRESHOLD)
    found.as_record_list()
    calls.append(1000 * (time.perf_counter() - start))
print(json.dumps({"seconds": seconds, "megabytes": megabytes, "one_record_ms": statistics.median(calls)}))
