"""Migrates a database and serves the page: python examples/rails/run.py [--dsn] [--port]"""

import json
import sys
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict

from pgwake import Error

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

from launcher import HOST, launch  # noqa: E402

RAILS_NAMES = {"dbname": "database", "user": "username"}

with launch(HERE, default_port=3000) as example:
    if not (HERE.parents[1] / "node_modules" / "@hotwired" / "turbo").exists():
        raise Error('Turbo is not installed. Run "make example-rails", which installs it.')
    dsn = conninfo_to_dict(example.env["PGWAKE_DSN"])
    example.env |= {
        "RAILS_ENV": "development",
        "RACK_ENV": "development",
        "BOARD_DATABASE": json.dumps({RAILS_NAMES.get(name, name): dsn[name] for name in dsn}),
    }
    example.start("puma", "--silent", f"--bind=tcp://{HOST}:{example.port}")
    example.run("ruby", "bin/rails", "db:migrate")
    example.serve(beside_pgwake=True)
