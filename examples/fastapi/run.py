"""Migrates a database and serves the page: python examples/fastapi/run.py [--dsn] [--port]"""

import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

from launcher import HOST, launch  # noqa: E402

with launch(HERE) as example:
    example.run("alembic", "upgrade", "head")
    example.start(
        "uvicorn", "app:app", f"--host={HOST}", f"--port={example.port}", "--log-level=warning"
    )
    example.serve()
