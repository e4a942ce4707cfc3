"""A user's FastAPI app with pgwake mounted in it, behind gzip middleware."""

import json
import os

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware

from pgwake_web import create_app

app = FastAPI()
app.add_middleware(GZipMiddleware, minimum_size=1)
app.mount("/live", create_app(**json.loads(os.environ["MOUNTED_SETTINGS"])))
