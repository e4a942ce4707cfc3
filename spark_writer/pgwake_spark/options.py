"""The options of a write."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from pgwake.errors import Error, quote

_OURS = {"dsn", "queue", "stream", "createqueue", "jobkey"}
# Spark hands a streaming query's own settings to the sink as well.
_SPARKS = {"checkpointlocation", "queryname"}


@dataclass(frozen=True)
class Options:
    dsn: str = field(repr=False)
    queue: str
    stream: str | None
    create_queue: bool
    job_key: str | None

    @classmethod
    def parse(cls, options: Mapping[str, str]) -> Self:
        """Refuse what is wrong on its face. The rules for names are the database's to apply."""
        given = {name.lower(): value for name, value in options.items()}
        if unknown := given.keys() - _OURS - _SPARKS:
            raise Error(
                f"unknown option {quote(min(unknown))}. "
                "The options are dsn, queue, stream, createQueue and jobKey."
            )
        for name, value in given.items():
            if "\0" in value:
                raise Error(f"the option {quote(name)} holds a NUL character. Remove it.")
        if not given.get("dsn", "").strip():
            raise Error(
                'the option "dsn" is missing. '
                'Add .option("dsn", "postgresql://user:password@host:5432/database").'
            )
        create_queue = given.get("createqueue", "false")
        if create_queue.lower() not in ("true", "false"):
            raise Error(f'the option "createQueue" is {quote(create_queue)}. Pass true or false.')
        job_key = given.get("jobkey")
        if job_key is not None and not 1 <= len(job_key.encode()) <= 255:
            raise Error('the option "jobKey" is empty or too long. Use 1 to 255 bytes.')
        stream = given.get("stream")
        implied_queue = stream.partition(":")[0] if stream and ":" in stream else "default"
        return cls(
            dsn=given["dsn"],
            queue=given.get("queue", implied_queue),
            stream=stream,
            create_queue=create_queue.lower() == "true",
            job_key=job_key,
        )
