"""The columns that the writer takes: making them, checking them, and reading them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, functions, types

from pgwake.errors import Error, quote
from pgwake_spark import json_forms
from pgwake_spark.texts import TEXT, concat

_WRITTEN = ("stream", "data", "event", "tags")
_UNSUPPORTED = ("idempotency_key", "visible_to")
_USE_EVENTS = "pgwake_spark.events(df, stream=...) turns all of a DataFrame's columns into data."


def events(
    df: DataFrame,
    stream: str | Column | None = None,
    event: str | Column | None = None,
    tags: Mapping[str, str | Column] | Column | None = None,
) -> DataFrame:
    """One event for each row of `df`, whose data is an object of all its columns.

    A string is a literal, and a Column is computed for each row. Without `stream`, the writer
    needs the option of that name.
    """
    if isinstance(tags, Mapping):
        tags = functions.struct(*(_column("tags", v).alias(k) for k, v in tags.items()))
    given = {"stream": stream, "data": functions.struct("*"), "event": event, "tags": tags}
    return df.select(*(_column(k, v).alias(k) for k, v in given.items() if v is not None))


def _column(argument: str, value: object) -> Column:
    if not isinstance(value, str | Column):
        raise Error(f"{argument} was given {type(value).__name__}. Pass a string or a Column.")
    return functions.lit(value)


@dataclass(frozen=True)
class Layout:
    """Where a write's rows hold the parts of an event."""

    indexes: dict[str, int]
    fixed_stream: str | None

    @classmethod
    def of(cls, schema: types.StructType, fixed_stream: str | None) -> Self:
        names = [name.lower() for name in schema.fieldNames()]
        _check_names(names, fixed_stream)
        for name, field in zip(names, schema.fields, strict=True):
            _check_type(name, field.dataType)
        return cls({name: index for index, name in enumerate(names)}, fixed_stream)

    def streams(self, batch: pa.RecordBatch) -> pa.Array:
        if self.fixed_stream is not None:
            return pa.repeat(pa.scalar(self.fixed_stream, TEXT), batch.num_rows)
        return batch.column(self.indexes["stream"]).cast(TEXT)

    def messages(self, batch: pa.RecordBatch) -> pa.Array:
        data = batch.column(self.indexes["data"])
        return json_forms.encode(data) if pa.types.is_nested(data.type) else data.cast(TEXT)

    def headers(self, batch: pa.RecordBatch) -> pa.Array:
        """An object of the event name and tags that each row has; NULL if it has neither."""
        members = pa.nulls(batch.num_rows, TEXT)
        for name in ("event", "tags"):
            if name in self.indexes:
                member = concat(f'"{name}":', json_forms.encode(batch.column(self.indexes[name])))
                members = pc.coalesce(concat(members, ",", member), members, member)
        return concat("{", members, "}")


def _check_names(names: list[str], fixed_stream: str | None) -> None:
    for name in _UNSUPPORTED:
        if name in names:
            raise Error(
                f'the column "{name}" is not supported by this version of pgwake. '
                "Drop it only if the events may be published without it."
            )
    if "data" not in names:
        raise Error(f'the DataFrame has no column "data". {_USE_EVENTS}')
    for name in names:
        if name not in _WRITTEN:
            raise Error(
                f"unknown column {quote(name)}: the columns are stream, data, event and tags. "
                + _USE_EVENTS
            )
        if names.count(name) > 1:
            raise Error(f'the DataFrame has two columns named "{name}". Drop one.')
    if "stream" not in names and fixed_stream is None:
        raise Error('the events have no stream. Add a column "stream", or the option "stream".')
    if "stream" in names and fixed_stream is not None:
        raise Error('"stream" is both a column and an option. Drop one.')


def _check_type(name: str, kind: types.DataType) -> None:
    if name == "data":
        fits = isinstance(kind, json_forms.STRINGS + json_forms.CONTAINERS)
        fix = "Make it a string of JSON, a struct, a map or an array."
    elif name == "tags":
        fits = isinstance(kind, types.NullType) or _is_object_of_strings(kind)
        fix = "Make it a map of strings to strings, or a struct of strings."
    else:
        fits = isinstance(kind, (*json_forms.STRINGS, types.NullType))
        fix = "Cast it to a string."
    if not fits:
        raise Error(f'the column "{name}" has the type {kind.simpleString()}. {fix}')
    json_forms.check(name, kind)


def _is_object_of_strings(kind: types.DataType) -> bool:
    if isinstance(kind, types.MapType):
        parts = [kind.keyType, kind.valueType]
    elif isinstance(kind, types.StructType):
        parts = [field.dataType for field in kind.fields]
    else:
        return False
    return all(isinstance(part, json_forms.STRINGS) for part in parts)
