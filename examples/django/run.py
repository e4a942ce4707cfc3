"""Migrates a database and serves the page: python examples/django/run.py [--dsn] [--port]"""

import secrets
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

from launcher import HOST, launch  # noqa: E402

with launch(HERE) as example:
    example.env["DJANGO_SETTINGS_MODULE"] = "settings"
    example.env["DJANGO_SECRET_KEY"] = secrets.token_hex(32)
    example.run("django", "migrate")
    example.start("django", "runserver", "--noreload", f"{HOST}:{example.port}")
    example.serve(beside_pgwake=True)
