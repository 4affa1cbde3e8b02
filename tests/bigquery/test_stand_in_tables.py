"""The stand-in's tables lag, change and refuse as Google's documentation says."""

import queue
import time

import pytest

from tests.bigquery.samples import FIELDS, Sample, refused

KEY = "projects/p/locations/us/keyRings/r/cryptoKeys/k"
TEN_MINUTES = "0-0 0 0:10:0"
ROWS = "SELECT * FROM {}.t"
WATERMARK = "SELECT upsert_stream_apply_watermark FROM {}.INFORMATION_SCHEMA.TABLES"


@pytest.fixture
def data(idle_stand_in):
    return Sample(idle_stand_in)


def test_a_query_is_as_stale_as_it_may_be(data):
    data.service.configure(stale_reads=True)
    data.table("t", maxStaleness=TEN_MINUTES)
    data.upsert("t", (1, "old"), (2, "gone"))
    data.service.advance(599)
    assert (data.query(ROWS), data.query(WATERMARK)) == ([], [(None,)])
    data.upsert("t", (1, "new"))
    data.upsert("t", (2, ""), change="DELETE")
    data.service.advance(2)
    assert data.query(ROWS) == [(1, "old"), (2, "gone")]
    [(now, watermark)] = data.query(WATERMARK.replace("SELECT", "SELECT CURRENT_TIMESTAMP(),"))
    assert (now - watermark).total_seconds() == pytest.approx(600, abs=0.001)
    described = data.rest.table(data.name, "t")
    assert (described["numRows"], described["streamingBuffer"]["estimatedRows"]) == ("2", "2")

    data.query("ALTER TABLE {}.t SET OPTIONS (max_staleness = NULL)")
    assert data.query(ROWS) == [(1, "new")]
    data.query("ALTER TABLE {}.t SET OPTIONS (max_staleness = INTERVAL 1 HOUR)")
    assert data.query(ROWS) == [(1, "old"), (2, "gone")]
    assert data.query("SELECT option_value FROM {}.INFORMATION_SCHEMA.TABLE_OPTIONS") == [
        ("0-0 0 1:0:0",)]


def test_a_query_merges_when_the_background_falls_behind(data):
    data.service.configure(stale_reads=True, background_apply=False)
    data.table("t", maxStaleness=TEN_MINUTES)
    data.upsert("t", (1, "one"))
    assert not data.job(ROWS).merged
    data.service.advance(601)
    assert data.job(ROWS).merged
    assert (data.query(ROWS), data.query(WATERMARK)) == ([(1, "one")], [(None,)])


def test_the_write_path_learns_of_a_column_late_and_of_a_dropped_one_at_once(data):
    data.service.configure(schema_delay=300)
    data.table("t")
    data.patch("t", schema={"fields": [*FIELDS, {"name": "n", "type": "INT64"}]})
    data.service.advance(299)
    assert "extra fields: n" in data.upsert("t", (1, 7), names=("id", "n"))
    data.service.advance(2)

    def across_the_drop(names, row, drop):
        batches = queue.SimpleQueue()
        call = data.call("t", iter(batches.get, None), names)
        batches.put([row])
        assert next(call) == ""
        data.query(f"ALTER TABLE {{}}.t DROP COLUMN {drop}, DROP COLUMN IF EXISTS absent")
        batches.put([(row[0] + 1, row[1])])
        batches.put(None)
        return list(call)
    assert across_the_drop(("id", "n"), (1, 7), "v") == [""]
    assert data.query(ROWS) == [(1, 7), (2, 7)]
    assert "extra fields: n" in across_the_drop(("id", "n"), (3, 7), "n")[0]


@pytest.mark.parametrize("column", ["id", "v", "day", "absent"])
def test_a_key_clustering_or_partitioning_column_is_not_dropped(data, column):
    data.table("t", schema={"fields": [*FIELDS, {"name": "day", "type": "DATE"}]},
               clustering={"fields": ["v"]}, timePartitioning={"type": "MONTH", "field": "day"})
    with refused("Cannot drop|not found"):
        data.query(f"ALTER TABLE {{}}.t DROP COLUMN {column}")


def test_a_partitioning_is_fixed_and_takes_only_recent_times(data):
    data.table("t", schema={"fields": [FIELDS[0], {"name": "v", "type": "DATE"}]},
               timePartitioning={"type": "YEAR", "field": "v"})
    assert data.upsert("t", (1, time.strftime("%Y-%m-%d"))) == ""
    assert "ten years ago" in data.upsert("t", (2, "1999-01-01"))
    assert data.upsert("t", (1,), change="DELETE") == ""
    with refused("Cannot change the partitioning"):
        data.patch("t", timePartitioning={"type": "DAY"})
    with refused("partitions"):
        data.table("u", rangePartitioning={
            "field": "id", "range": {"start": "0", "end": "10001", "interval": "1"}})


def test_bytes_make_a_key_but_no_clustering(data):
    fields = {"fields": [{"name": "id", "type": "BYTES"}, FIELDS[1]]}
    with refused("Clustering cannot use the type"):
        data.table("t", schema=fields, clustering={"fields": ["id"]})
    data.table("t", schema=fields)
    data.upsert("t", (b"\xff", "old"), (b"\xff", "new"))
    assert data.query(ROWS + " WHERE id > FROM_HEX('00')") == [(b"\xff", "new")]


def test_a_table_takes_its_datasets_collation_and_key(idle_stand_in):
    data = Sample(idle_stand_in, defaultCollation="und:ci",
                  defaultEncryptionConfiguration={"kmsKeyName": KEY})
    with refused("collation und:ci isn't supported"):
        data.table("t", clustering={"fields": ["v"]})
    made = data.table("t", clustering={"fields": ["v"]},
                      schema={"fields": [FIELDS[0], {**FIELDS[1], "collation": ""}]})
    assert made["encryptionConfiguration"] == {"kmsKeyName": KEY}
    grown = data.patch("t", schema={"fields": [*FIELDS, {"name": "w", "type": "STRING"}]})
    assert [field.get("collation") for field in grown["schema"]["fields"]] == [None, None, "und:ci"]


def test_labels_are_merged_and_a_key_is_not_added_later(data):
    data.table("t", labels={"team": "a", "tier": "1"})
    assert data.patch("t", labels={"tier": None, "env": ""})["labels"] == {"team": "a", "env": ""}
    with refused("invalid characters"):
        data.patch("t", labels={"Team": "a"})
    with refused("kind of encryption"):
        data.patch("t", encryptionConfiguration={"kmsKeyName": KEY})


def test_tables_are_listed_in_pages(data):
    data.service.configure(page_items=1)
    data.table("t")
    data.table("u")
    assert "nextPageToken" in data.rest.call("GET", f"{data.path}/tables")
    assert data.rest.tables(data.name, "TABLE") == ["t", "u"]


def test_a_slow_call_holds_up_no_other_and_counts_against_the_quota(data):
    data.table("t")
    batches = queue.SimpleQueue()
    slow = data.call("t", iter(batches.get, None))
    batches.put([(1, "first")])
    assert next(slow) == ""
    data.service.configure(call_bandwidth=1000)
    # Ten minutes' worth.
    batches.put([(2, "x" * 600_000)])
    assert data.upsert("t", (3, "small")) == ""
    assert data.query("SELECT id FROM {}.t") == [(1,), (3,)]
    data.service.configure(call_quota=1)
    assert "RESOURCE_EXHAUSTED" in data.upsert("t", (4, "too many"))
    batches.put(None)
    slow.close()
