"""What database drivers, numpy and pandas return has a JSON form, in which a gap is null."""

import ipaddress
import json
import math
import sqlite3
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, Optional, Union

import pydantic
import pytest

from minimcp import Client, MCPServer


def result_of(value, hint=Any):
    def tool():
        return value

    tool.__annotations__["return"] = hint
    server = MCPServer("s")
    server.add_tool(tool)
    with Client(server) as client:
        return client.call_tool("tool", {})


def returned(value, hint=Any):
    """The JSON of a value, as an item of a list."""
    result = result_of([value], list[hint])
    assert not result.is_error, result.text
    return json.loads(result.text)[0]


def check_missing(value):
    assert returned(value) is None
    for hint in int, float, str, datetime, Decimal, Union[int, str], list[int]:
        assert returned(value, Optional[hint]) is None
        assert result_of(value, list[hint]).is_error and result_of([value], list[hint]).is_error


@pytest.mark.parametrize("value", [math.nan, Decimal("NaN"), Decimal("sNaN")], ids=str)
def test_nan_is_null(value):
    check_missing(value)


@pytest.mark.peers
def test_the_gaps_of_numpy_and_pandas_are_null():
    import bson
    import numpy
    import pandas

    times = [numpy.datetime64("NaT", "ns"), numpy.timedelta64("NaT", "s"), pandas.NaT]
    floats = [numpy.float64("nan"), numpy.float32("nan"), bson.Decimal128("NaN")]
    for value in pandas.NA, numpy.ma.masked, *times, *floats:
        check_missing(value)


def test_sqlite_rows_keep_columns_of_one_name():
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    assert returned(database.execute("select 1 a, x'6869' A").fetchone()) == {"a": 1, "A": "aGk="}
    assert returned(database.execute("select 1 id, 2 id").fetchone()) == [["id", 1], ["id", 2]]
    database.close()


def test_addresses():
    values = [ipaddress.ip_address("::1"), ipaddress.ip_network("10.0.0.0/8")]
    assert returned([*values, ipaddress.ip_interface("10.0.0.1/8")]) == [
        *["::1", "10.0.0.0/8", "10.0.0.1/8"]
    ]


@pytest.mark.peers
def test_numpy():
    import numpy

    moment = "2020-01-02T03:04:05.000000006"
    times = numpy.array([[moment, "NaT"]], "datetime64[ns]")
    assert returned(times) == [[moment, None]]
    assert returned(times[0, 0], datetime) == returned(numpy.array(times[0, 0])) == moment
    assert returned(numpy.datetime64("2020-01-02"), date) == "2020-01-02"
    assert returned(numpy.timedelta64(90, "s"), timedelta) == "P0DT90S"
    assert returned(numpy.timedelta64(5, "ns")) == "5 nanoseconds"
    assert returned(numpy.array([(1, moment)], "i4,M8[ns]")) == [[1, moment]]
    assert returned(numpy.ma.array([1, 2], mask=[0, 1]), list[Optional[int]]) == [1, None]
    assert returned(numpy.ma.array(times[0], mask=[1, 0])) == [None, None]
    assert returned([numpy.int8(1), numpy.bool_(True), numpy.str_("a")]) == [1, True, "a"]
    assert returned(numpy.array([1.5], numpy.longdouble)) in ([1.5], ["1.5"])
    assert returned(numpy.array([1 + 2j])) == ["(1+2j)"]


@pytest.mark.peers
def test_pandas():
    import pandas

    frame = pandas.DataFrame(
        {
            "n": pandas.array([2**60 + 1, None], "Int64"),
            "at": pandas.to_datetime(["2020-01-02 00:00:00.000000001", None]),
            "name": ["a", None],
        }
    )
    rows = [{"n": 2**60 + 1, "at": "2020-01-02T00:00:00.000000001", "name": "a"}]
    rows.append({"n": None, "at": None, "name": None})

    @dataclass
    class Row:
        n: Optional[int]
        at: Optional[datetime]
        name: Optional[str]

    assert returned(frame) == returned(frame.to_dict("records")) == rows
    assert returned(frame, list[Row]) == rows
    assert returned(pandas.concat([frame, frame])) == rows * 2
    assert returned(frame.set_axis(["k", "k"])) == [{"index": "k", **row} for row in rows]
    assert returned(pandas.DataFrame([[1, 2]], columns=["a", "a"])) == [[["a", 1], ["a", 2]]]
    assert returned(pandas.Series([1, 2], ["a", "b"]), dict[str, int]) == {"a": 1, "b": 2}
    assert returned(pandas.Series([1, 2], ["a", "a"])) == [["a", 1], ["a", 2]]
    grouped = pandas.DataFrame({"a": [1], "b": [2], "c": [3]}).groupby(["a", "b"]).sum()
    assert returned(grouped) == [{"a": 1, "b": 2, "c": 3}]
    assert returned(grouped["c"]) == [[[1, 2], 3]]
    assert returned(pandas.cut(pandas.Series([1]), [0, 2]).value_counts()) == {"(0, 2]": 1}
    assert returned(pandas.period_range("2020-01", periods=1, freq="M")) == ["2020-01"]
    assert returned(pandas.Timedelta(-1), timedelta) == "-P0DT0.000000001S"


@pytest.mark.peers
def test_a_gap_inside_a_model():
    import pandas

    class Row(pydantic.BaseModel):
        at: Optional[datetime]
        more: Any

    class Table(pydantic.BaseModel):
        rows: list[Row]

    table = Table(rows=[Row(at=pandas.NaT, more=[pandas.NA])])
    assert returned(table, Table) == {"rows": [{"at": None, "more": [None]}]}


@pytest.mark.peers
def test_postgres():
    import asyncpg
    import psycopg
    from asyncpg.protocol.protocol import _create_record

    def loaded(name, text):
        oid = psycopg.adapters.types[name].oid
        return psycopg.adapt.Transformer().get_loader(oid, psycopg.pq.Format.TEXT).load(text)

    span = {"lower": 1, "upper": None, "lower_inc": True, "upper_inc": False, "isempty": False}
    assert returned(loaded("int4range", b"[1,)")) == returned(asyncpg.Range(1, None)) == span
    assert returned(loaded("int4multirange", b"{[1,)}")) == [span]
    assert returned(loaded("daterange", b"[2020-01-02,)"))["lower"] == "2020-01-02"
    assert returned(loaded("daterange", b"empty"))["isempty"] is True
    assert returned(loaded("inet", b"10.0.0.1/8")) == "10.0.0.1/8"
    assert returned(loaded("numeric", b"NaN")) is None
    assert returned([asyncpg.BitString("101"), asyncpg.Point(1, 2)]) == ["101", [1, 2]]
    assert returned(_create_record({"a": 0, "b": 1}, (1, 2))) == {"a": 1, "b": 2}


@pytest.mark.peers
def test_sqlalchemy():
    import sqlalchemy
    from sqlalchemy.dialects.postgresql import Range

    engine = sqlalchemy.create_engine("sqlite://")
    with engine.connect() as connection:
        query = sqlalchemy.text("select 1 keys, null b")
        assert returned(connection.execute(query).all()) == [[1, None]]
        assert returned(connection.execute(query).mappings().all()) == [{"keys": 1, "b": None}]
    engine.dispose()
    assert returned(Range(1, 5))["upper"] == 5


@pytest.mark.peers
def test_mysql():
    from pymysql import FIELD_TYPE
    from pymysql.converters import decoders

    texts = {"TIME": "-838:59:59.5", "NEWDECIMAL": "1.10", "DATETIME": "2020-01-02 03:04:05"}
    row = [decoders[getattr(FIELD_TYPE, name)](text) for name, text in texts.items()]
    assert returned(row) == ["-P34DT82799.500000S", "1.10", "2020-01-02T03:04:05"]


@pytest.mark.peers
def test_mongodb():
    import bson
    from bson.raw_bson import RawBSONDocument

    document = {
        "_id": bson.ObjectId("ab" * 12),
        "price": bson.Decimal128("1.10"),
        "n": bson.Int64(2**60),
        "blob": bson.Binary(b"hi", 128),
        "stamp": bson.Timestamp(1, 2),
        "owner": bson.DBRef("users", 7),
        "least": bson.MinKey(),
    }
    expected = [
        "ab" * 12,
        "1.10",
        2**60,
        "aGk=",
        "Timestamp(1, 2)",
        "DBRef('users', 7)",
        "MinKey()",
    ]
    assert returned(bson.decode(bson.encode(document))) == dict(zip(document, expected))
    assert returned(RawBSONDocument(bson.encode({"a": 1}))) == {"a": 1}
