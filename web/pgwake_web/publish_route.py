"""POST /publish."""

import asyncio
import json
from functools import partial
from http import HTTPStatus

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from pgwake.errors import Error, Unavailable
from pgwake.patterns import Pattern
from pgwake.pool import Pool
from pgwake.publisher import commit
from pgwake_web.access import Access, Identity
from pgwake_web.lane import Lane
from pgwake_web.publish_body import parse_body
from pgwake_web.refusal import Refusal, json_response

_MAX_BYTES = 16 << 20


async def publish(request: Request, access: Access, lane: Lane, patience: float) -> Response:
    identity = await access.identify_request(request, write=True)
    identity.require("publish", ())  # Before a stranger's body is taken in.
    body = await read_body(request, patience)
    content_type = request.headers.get("content-type", "").lower()
    return json_response(await lane.run(partial(_publish, identity, body, content_type)))


def _publish(identity: Identity, body: bytes, content_type: str, pool: Pool) -> str:
    try:
        drafts, single = parse_body(body, content_type, identity.claims.get("sub"))
        streams = dict.fromkeys(draft.stream for draft in drafts)
        identity.require("publish", map(Pattern.parse, streams))
        with pool.connection() as conn:
            receipts = [receipt._asdict() for receipt in commit(conn, drafts)]
    except Unavailable:
        raise
    except Error as error:
        raise type(error)(f"{error} Nothing was published.") from None
    return json.dumps(receipts[0] if single else receipts)


async def read_body(request: Request, patience: float) -> bytes:
    declared = request.headers.get("content-length", "")
    _check_size(int(declared) if declared.isdecimal() else 0)
    body = bytearray()
    try:
        async with asyncio.timeout(patience) as timeout:
            async for chunk in request.stream():
                body += chunk
                _check_size(len(body))
                timeout.reschedule(asyncio.get_running_loop().time() + patience)
    except (TimeoutError, ClientDisconnect):
        detail = "the body stopped arriving. Nothing was done: send it again."
        raise Refusal(HTTPStatus.REQUEST_TIMEOUT, "incomplete", detail) from None
    return bytes(body)


def _check_size(size: int) -> None:
    if size > _MAX_BYTES:
        detail = "the request is over the limit of 16 MiB. Split it into several."
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "too_large", detail)
