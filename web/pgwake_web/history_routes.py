"""GET and DELETE /history."""

import json
import re
from collections.abc import Mapping
from http import HTTPStatus

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response

from pgwake.audience import AudienceFilter, Viewer
from pgwake.database import fetch_row_read_committed
from pgwake.errors import Error, quote
from pgwake.history import DEFAULT_LIMIT, MAX_LIMIT, as_json, read_history
from pgwake.log import Entry
from pgwake.patterns import Pattern
from pgwake.pool import Pool
from pgwake.subscription import Subscription
from pgwake_web.access import Access
from pgwake_web.lane import Lane
from pgwake_web.refusal import Refusal, json_response

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


async def get_history(
    request: Request,
    access: Access,
    lane: Lane,
    filters: Mapping[str, AudienceFilter],
    as_admin: bool = False,
) -> Response:
    params = request.query_params
    pattern, limit, reverse = one_pattern(request), _limit(params), _reverse(params)
    subscription = Subscription((), events=frozenset(params.getlist("event")), tags=_tags(params))
    identity = await access.identify_request(request)
    identity.require_reading([pattern], as_admin)
    viewer = Viewer.of(identity.claims, params.get("client"), filters)

    def wanted(entry: Entry) -> bool:
        return subscription.passes_filters(entry) and viewer.sees(entry)

    def read(pool: Pool) -> str:
        with pool.connection() as conn:
            page = read_history(conn, pattern, params.getlist("since"), limit, reverse, wanted)
        rest = json.dumps({"cursor": str(page.cursor), "more": page.more, "gap": page.gap})
        return f'{{"events": [{", ".join(map(as_json, page.entries))}], {rest[1:]}'

    return json_response(await lane.run(read))


async def delete_history(request: Request, access: Access, lane: Lane) -> Response:
    (await access.identify_request(request, write=True)).require_admin()
    pattern = one_pattern(request)
    # Whoever passes one of these expects to keep some events.
    if narrowing := request.query_params.keys() & {"since", "limit", "reverse", "event", "tag"}:
        raise _bad(f'DELETE removes all of a stream\'s events, and takes no "{min(narrowing)}".')

    def remove(pool: Pool) -> int:
        with pool.connection() as conn:
            query = "SELECT pgwake.remove_history(%s)"
            return int(fetch_row_read_committed(conn, query, str(pattern))[0])

    return json_response(json.dumps({"removed": await lane.run(remove)}))


def one_pattern(request: Request) -> Pattern:
    params = request.query_params
    if len(set(params.getlist("stream"))) != 1:
        raise _bad("name exactly one stream or pattern, as in ?stream=orders:*")
    try:
        return Pattern.parse(params["stream"])
    except Error as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, "bad_pattern", str(error)) from None


def _limit(params: QueryParams) -> int:
    text = params.get("limit", str(DEFAULT_LIMIT))
    if not re.fullmatch("[0-9]{1,9}", text) or int(text) > MAX_LIMIT:
        raise _bad(
            f"limit cannot be {quote(text)}. Choose from 0 to {MAX_LIMIT:,}, "
            'and pass the answer\'s "cursor" as since for the next page.'
        )
    return int(text)


def _reverse(params: QueryParams) -> bool:
    text = params.get("reverse", "false")
    if text.lower() not in _BOOLEANS:
        raise _bad(f"reverse cannot be {quote(text)}. Pass true or false.")
    return _BOOLEANS[text.lower()]


def _tags(params: QueryParams) -> frozenset[str]:
    for tag in params.getlist("tag"):
        if ":" not in tag:
            raise _bad(f"tag cannot be {quote(tag)}. Pass KEY:VALUE, as in tag=region:eu.")
    return frozenset(params.getlist("tag"))


def _bad(detail: str) -> Refusal:
    return Refusal(HTTPStatus.BAD_REQUEST, "bad_parameter", detail)
