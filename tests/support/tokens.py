"""Tokens for servers that were started with `secret=SECRET`."""

import pgwake

SECRET = "a secret that is only for the tests"


def token(**claims):
    return pgwake.token(SECRET, **claims)
