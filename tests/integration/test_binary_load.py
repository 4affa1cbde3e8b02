"""A load reads plain types in binary, and stores just what the stream's text would."""

import pytest

from tests.integration.helpers import COPY, scaled
from tests.integration.samples import USER_TYPES, samples_for, sql_value
from tests.support.release import TIME64

BINARY = "(FORMAT binary)"
PLAIN = ("boolean", "smallint", "integer", "bigint", "real", "double", "numeric", "text",
         "character", "name", "uuid", "date", "time", "json", "mood", "quantity", "small_", "price")
NOT_PLAIN = ("time with time zone", "jsonpath", "daterange",
             *([] if TIME64 else ["time without time zone"]))
AT_THE_ENDS = {
    "date": ["infinity", "-infinity", "4714-11-24 BC", "5874897-12-31", "2300-01-01"],
    "timestamp": ["infinity", "-infinity", "4714-11-24 BC", "294247-01-10 04:00:54.775806",
                  "294247-01-10 04:00:54.775807", "294276-12-31 23:59:59.999999", "10000-01-01"],
    "numeric(19,0)": ["NaN", "9223372036854775807", "9223372036854775808", "-9223372036854775808"],
}
RANDOM = {
    "int8": "((random() - 0.5) * 2 ^ (g % 63))::int8",
    "float8": "(random() - 0.5) * 10 ^ (g % 600 - 300)",
    "float4": "(random() - 0.5) * 10 ^ (g % 60 - 30)",
    "numeric": "round(((random() - 0.5) * 10 ^ (g % 50 - 25))::numeric, g % 31)",
    **{f"numeric({whole + scale}, {scale})": f"(random() - 0.5) * 10 ^ ({whole} - g % 24)"
       for whole, scale in [(9, 0), (5, 1), (10, 2), (0, 3), (14, 4), (13, 5), (20, 9), (1, 30)]},
    "date": "date '2000-01-01' + ((random() - 0.5) * 400000)::int",
    **({"time": "time '00:00' + random() * interval '1 day'"} if TIME64 else {}),
    "timestamptz": "timestamptz '2000-01-01Z' + (random() - 0.3) * interval '1 day' * 6e6",
    "uuid": "md5(g::text)::uuid",
}


def assert_load_equals_stream(ferry, source, source_proxy, clickhouse):
    """`t` has rows with ids above zero. Their copies get the negative ids, by the stream."""
    copies, binary = source_proxy.count(COPY), source_proxy.count(BINARY)
    ferry.once()
    assert binary.seen == copies.seen > 0
    source.run("CREATE TEMP TABLE again AS TABLE t; UPDATE again SET id = -id;"
               "INSERT INTO t TABLE again")
    ferry.once()
    loaded, streamed = (
        clickhouse.rows(f"SELECT hex(formatRow('RowBinary', abs(id), * EXCEPT id, _exact)) "
                        f"FROM {source.name}.t_current WHERE id {side} 0 ORDER BY abs(id)")
        for side in "><")
    assert loaded == streamed != []
    ferry.command("verify")


def fill(source, samples):
    columns = ", ".join(f"c{at} {name}" for at, name in enumerate(samples))
    rows = ", ".join(
        "({}, {})".format(row + 1, ", ".join(
            sql_value(values[row] if row < len(values) else None) for values in samples.values()))
        for row in range(max(map(len, samples.values())) + 1))
    source.run(f"CREATE TABLE t (id int PRIMARY KEY, {columns})", f"INSERT INTO t VALUES {rows}")


def test_every_plain_type(ferry, source, source_proxy, clickhouse):
    source.run(USER_TYPES)
    fill(source, {name: values for name, values in samples_for(source.server).items()
                  if name.startswith(PLAIN) and name not in NOT_PLAIN and "[" not in name})
    assert_load_equals_stream(ferry, source, source_proxy, clickhouse)
    ferry.wait_until_equal("t", timeout=0)


def test_values_at_the_ends_of_their_types(ferry, source, source_proxy, clickhouse):
    fill(source, AT_THE_ENDS)
    assert_load_equals_stream(ferry, source, source_proxy, clickhouse)


@pytest.mark.parametrize("overrides", [{}, {"c0": "UInt16", "c4": "String", "c6": "Decimal(5, 2)"}])
def test_random_values(ferry, source, source_proxy, clickhouse, overrides):
    columns = ", ".join(f"({value})::{name} AS c{at}"
                        for at, (name, value) in enumerate(RANDOM.items()))
    source.run(f"SELECT setseed(0.5); CREATE TABLE t AS SELECT g AS id, {columns} "
               f"FROM generate_series(1, {scaled(3000, 200_000)}) g",
               "ALTER TABLE t ADD PRIMARY KEY (id)")
    ferry.configure_table("t", column_types=overrides)
    assert_load_equals_stream(ferry, source, source_proxy, clickhouse)


@pytest.mark.parametrize("column, overrides", [("inet", {}), ("float8", {"v": "String"})])
def test_another_column_has_its_table_read_as_text(ferry, source, source_proxy, column, overrides):
    source.run(f"CREATE TABLE t (id int PRIMARY KEY, v {column})", "INSERT INTO t VALUES (1)")
    ferry.configure_table("t", column_types=overrides)
    copies, binary = source_proxy.count(COPY), source_proxy.count(BINARY)
    ferry.once()
    assert (copies.seen, binary.seen, ferry.rows("t")) == (1, 0, [(1, None)])


def test_a_key_past_what_a_number_counts_is_named_in_full(ferry, source):
    source.run("CREATE TABLE t (at timestamptz PRIMARY KEY)",
               "INSERT INTO t VALUES ('294276-12-31 23:59:59.5+00')")
    ferry.configure_table("t", column_types={"at": "DateTime64(6)"})
    assert "(at)=(294276-12-31 23:59:59.5+00)" in ferry.once(status=1)


@pytest.mark.parametrize("rows_per_range, level", [(20_000, 0), (100_000, 1)])
@pytest.mark.clickhouse_at_least("25.8")
def test_only_a_load_of_many_parts_leaves_them_to_be_merged(
        ferry, source, clickhouse, rows_per_range, level):
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int)",
               "INSERT INTO t SELECT generate_series(1, 120000), 0", "ANALYZE t")
    ferry.config["load"]["rows_per_range"] = rows_per_range
    ferry.once()
    assert clickhouse.rows("SELECT DISTINCT level FROM system.parts WHERE database = "
                           f"'{source.name}' AND min_block_number = max_block_number") == [(level,)]
    source.run("UPDATE t SET v = 1 WHERE id = 5", "DELETE FROM t WHERE id = 100000")
    ferry.once()
    assert clickhouse.rows(f"SELECT count(), sum(v) FROM {source.name}.t_current") == [(119_999, 1)]
