"""What a user's app might register with `create_app`."""

import asyncio
import time
from contextlib import suppress


def same_team(claims, event):
    return claims.get("team") == event.tags["team"]


def broken(_claims, _event):
    return 1 / 0


def counters(conn, patterns, claims):
    for (value,) in conn.execute("SELECT value FROM counter"):
        yield "counter", "state", {"value": value}
    yield "elsewhere", "state", "outside the patterns"
    yield "who", None, {"patterns": patterns, "claims": claims}


def fails_part_way(_conn, _patterns, _claims):
    yield "counter", "state", {"value": -1}
    raise RuntimeError("a private detail")


def not_revoked(claims, _event):
    return claims.get("jti") != "revoked"


async def ignores_cancellation(request):
    if "wait" in request.query_params:
        print("asked", flush=True)
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        print("answered", flush=True)
    return {"subscribe": ["a"]}


def refuses_slowly(claims, event):
    time.sleep(0.01)
    return False
