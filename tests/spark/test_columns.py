"""What a row becomes."""

import json
from decimal import Decimal

import pytest
from pyspark.sql import functions as F

import pgwake
import pgwake_spark
from tests.spark.jobs import write
from tests.support.sql import column, logged, sequence

FORMS = {
    "'say \"hi\"\\\\\\n😀'": 'say "hi"\\\n😀',
    "true": True,
    "9223372036854775807L": 9223372036854775807,
    "0.1F": Decimal("0.1"),
    "1e-7D": Decimal("0.0000001"),
    "double('NaN')": "NaN",
    "array(double('inf'), double('-inf'), NULL)": ["Infinity", "-Infinity", None],
    "12345678901234567890.123456789012345678BD": Decimal("12345678901234567890.123456789012345678"),
    "DATE '2013-01-02'": "2013-01-02",
    "TIMESTAMP '2013-01-02 03:04:05.5+01:00'": "2013-01-02T02:04:05.500000Z",
    "TIMESTAMP_NTZ '2013-01-02 03:04:05'": "2013-01-02T03:04:05.000000",
    "X'00ff'": "AP8=",
    "NULL": None,
    "int(NULL)": None,
    "map(1, named_struct('a', array(array(1), array())))": {"1": {"a": [[1], []]}},
    "struct()": {},
}


def rows(db):
    sequence(db)
    query = "SELECT stream, message, headers FROM pgwake.a_default ORDER BY position"
    return db.execute(query).fetchall()


def test_each_type_has_the_same_form_by_either_route(spark, dsn, db):
    names = [f"c.{n}" for n in range(len(FORMS))]
    df = spark.range(1).select(*(F.expr(e).alias(n) for e, n in zip(FORMS, names, strict=True)))
    write(pgwake_spark.events(df, stream="s"), dsn)
    write(df.select(F.struct("*").alias("data")), dsn, stream="s")
    sequence(db)
    texts = column(db, "SELECT message::text FROM pgwake.a_default")
    expected = dict(zip(names, FORMS.values(), strict=True))
    assert [json.loads(text, parse_float=Decimal) for text in texts] == [expected, expected]


def test_events_takes_a_string_as_a_literal_and_a_column_as_one_for_each_row(spark, dsn, db):
    df = spark.sql("SELECT 'a' AS stream, 'b' AS data")
    write(pgwake_spark.events(df, "stream", "data", {"fixed": "data", "own": df.data}), dsn)
    write(pgwake_spark.events(df, df.stream, df.data, F.create_map(df.stream, df.data)), dsn)
    data = {"stream": "a", "data": "b"}
    assert rows(db) == [
        ("stream", data, {"event": "data", "tags": {"fixed": "data", "own": "b"}}),
        ("a", data, {"event": "b", "tags": {"a": "b"}}),
    ]


def test_events_refuses_what_is_neither_a_string_nor_a_column(spark):
    with pytest.raises(pgwake.Error, match="stream was given int"):
        pgwake_spark.events(spark.range(1), stream=7)


def test_headers_hold_only_what_each_row_has(spark, dsn, db):
    df = spark.sql(
        """SELECT * FROM VALUES
            ('s', 'null', NULL, NULL),
            ('s', ' "x" ', 'say "a"', NULL),
            ('s,"{}', '[1, 2]', NULL, map('k', 'v')),
            ('😀', '{"a": 1}', 'e', map())
        AS given (Stream, DATA, event, tags)"""
    )
    write(df.coalesce(1), dsn)
    assert rows(db) == [
        ("s", None, None),
        ("s", "x", {"event": 'say "a"'}),
        ('s,"{}', [1, 2], {"tags": {"k": "v"}}),
        ("😀", {"a": 1}, {"event": "e", "tags": {}}),
    ]
    assert column(db, "SELECT position FROM pgwake.a_default WHERE headers IS NULL") == [1]


@pytest.mark.parametrize(("data", "form"), [("array(id)", [0]), ("map('n', id)", {"n": 0})])
def test_data_may_be_an_array_or_a_map(spark, dsn, db, data, form):
    df = spark.range(1).selectExpr(f"{data} AS data", "NULL AS event", "NULL AS tags")
    write(df, dsn, stream="s")
    assert logged(db) == [form]
