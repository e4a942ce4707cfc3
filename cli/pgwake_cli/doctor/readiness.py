"""Whether --url leads to a pgwake server that can serve."""

import ssl
from urllib.parse import urljoin, urlsplit

from pgwake.errors import quote
from pgwake_cli.doctor.fetch import Answer, Unreachable, fetch
from pgwake_cli.doctor.finding import Finding, fail, ok, skip

_WHERE = "Pass the URL that comes before /events, with the prefix if pgwake is mounted under one."


def check_ready(url: str, timeout: float) -> Finding:
    try:
        answer = fetch(f"{url}/readyz", timeout)
        if answer.status == 200 and answer.json.get("status") == "ok":
            return ok(f"{url} is ready")
        if answer.status == 503 and "detail" in answer.json:
            return fail(
                f"{url} is not ready: {detail(answer)}",
                "Read the server's log, and run the doctor with that server's DSN.",
            )
        # A proxy may pass only /events on. Without a stream, pgwake refuses that at once.
        if answer.status is not None and answer.status < 500:
            events = fetch(f"{url}/events", timeout)
            if events.json.get("error") == "bad_parameter":
                return skip(f"{url}/events is there, but /readyz is not passed on to it")
            if events.status in (401, 403) and "detail" not in events.json:
                return skip(f"something in front of {url} asks for credentials")
    except Unreachable as error:
        return unreachable(url, error)
    if answer.status is None:
        return fail(
            f"{url} took the connection, but did not answer in {timeout:g} s",
            "Check the server's log and any proxy's, or allow more with --timeout.",
        )
    return unexpected(f"{url}/readyz", answer)


def detail(answer: Answer) -> str:
    return str(answer.json.get("detail", "no reason was given"))[:300].rstrip(".")


def unreachable(url: str, error: Unreachable) -> Finding:
    cause = error.__cause__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return fail(
            f"the certificate of {url} is not trusted: {cause.verify_message.rstrip('.')}",
            "Install a valid one, or set SSL_CERT_FILE to your own authority's.",
        )
    reason = getattr(cause, "strerror", None) or quote(str(cause))
    return fail(
        f"cannot reach {url}: {reason}",
        'Check the scheme, host and port, and that "pgwake serve" is running. '
        "It listens on 127.0.0.1 unless it is given --host.",
    )


def unexpected(url: str, answer: Answer) -> Finding:
    """For an answer that is not pgwake's."""
    assert answer.status is not None
    if 300 <= answer.status < 400:
        target = urlsplit(urljoin(url, answer.headers.get("location", "")))
        place = f"{target.scheme}://{target.netloc.rpartition('@')[2]}{target.path}"
        return fail(
            f"{url} redirects to {quote(place)}, and the doctor follows no redirect",
            "If the server is there, pass that address as --url.",
        )
    if answer.status >= 500:
        return fail(
            f"{url} answers {answer.status}, as a proxy does that cannot reach the server",
            "Check that the server is running, and the proxy's upstream address.",
        )
    return fail(f"{url} answers {answer.status}, and not as pgwake does", _WHERE)
