"""A user's FastAPI app with pgwake mounted in it, behind gzip middleware."""

import json
import os
from pkgutil import resolve_name

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware

from pgwake_web import create_app

settings = json.loads(os.environ["MOUNTED_SETTINGS"])
for name in settings:
    if name == "authorize" or name.startswith("on_"):
        settings[name] = resolve_name(settings[name])
for kind in settings.keys() & {"audience_filters", "snapshots"}:
    settings[kind] = {
        name: resolve_name(source) if ":" in source else source
        for name, source in settings[kind].items()
    }

app = FastAPI()
app.add_middleware(GZipMiddleware, minimum_size=1)
app.mount("/live", create_app(**settings))
