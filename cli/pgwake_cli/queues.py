"""`pgwake queue`."""

import json
import sys
from datetime import timedelta
from typing import Annotated

import psycopg
from psycopg.rows import dict_row
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from typer import Argument, BadParameter, Option, Typer

from pgwake.database import fetch_row
from pgwake.drafts import storable
from pgwake.errors import Error, quote
from pgwake_cli.options import Dsn
from pgwake_cli.target import connection

app = Typer(help="Create, list and drop queues.", no_args_is_help=True)

Name = Annotated[str, Argument(help='The text before the first ":" of its streams.')]


@app.command()
def create(
    name: Name,
    retention: Annotated[str, Option(help="How long events are kept.")] = "24 hours",
    dsn: Dsn = None,
) -> None:
    """Create a queue, unless it exists."""
    arguments = storable("queue name", name), storable("retention", retention)
    with connection(dsn) as conn:
        try:
            (created,) = fetch_row(conn, "SELECT pgwake.create_queue(%s, %s)", *arguments)
        except (psycopg.errors.InvalidDatetimeFormat, psycopg.errors.IntervalFieldOverflow):
            hint = f'{quote(retention)} is not an interval. Pass one such as "7 days".'
            raise BadParameter(hint, param_hint="--retention") from None
    print(f"Created queue {name}." if created else f"Queue {name} exists, and is unchanged.")


@app.command()
def drop(name: Name, dsn: Dsn = None) -> None:
    """Drop a queue and all its events."""
    with connection(dsn) as conn:
        (dropped,) = fetch_row(conn, "SELECT pgwake.drop_queue(%s)", storable("queue name", name))
    if not dropped:
        raise Error(f'queue "{name}" does not exist. See "pgwake queue list".')
    print(f"Dropped queue {name}.")


@app.command("list")
def list_queues(dsn: Dsn = None) -> None:
    """Show every queue; as JSON Lines when piped, with intervals in seconds."""
    with connection(dsn) as conn, conn.transaction(), conn.cursor(row_factory=dict_row) as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        queues = cursor.execute(
            "SELECT * FROM pgwake.queues ORDER BY queue", binary=True
        ).fetchall()
    if not sys.stdout.isatty():
        for queue in queues:
            print(json.dumps(queue, default=timedelta.total_seconds))
        return
    table = Table("queue", "head", "oldest", "waiting", "size", "retention", box=None)
    for queue in queues:
        table.add_row(
            queue["queue"],
            str(queue["head"]),
            str(queue["oldest_position"] or "-"),
            str(queue["waiting"]),
            decimal(queue["size_bytes"]),
            str(queue["retention"]).removesuffix(", 0:00:00"),
        )
    Console().print(table)
