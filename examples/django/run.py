"""Migrates a database and serves the page: python examples/django/run.py [--dsn] [--port]"""

import secrets
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

from launcher import HOST, free_port, launch  # noqa: E402

with launch(HERE) as example:
    events_port = free_port()
    example.env |= {
        "DJANGO_SETTINGS_MODULE": "settings",
        "DJANGO_SECRET_KEY": secrets.token_hex(32),
        "PGWAKE_SECRET": secrets.token_hex(32),
        "PGWAKE_URL": f"http://{HOST}:{events_port}",
    }
    origins = [f"--cors-origin=http://{host}:{example.port}" for host in (HOST, "localhost")]
    example.run("django", "migrate")
    example.start("pgwake_cli", "serve", f"--host={HOST}", f"--port={events_port}", *origins)
    example.start("django", "runserver", "--noreload", f"{HOST}:{example.port}")
    example.serve(events_port)
