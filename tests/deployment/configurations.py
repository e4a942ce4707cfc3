"""nginx and PgBouncer running the files in deploy/, with only addresses and paths replaced."""

import ssl
import subprocess
from pathlib import Path

import httpx

from tests.support.nginx import Nginx
from tests.support.pgbouncer import PgBouncer
from tests.support.servers import free_port

DEPLOY = Path(__file__).parents[2] / "deploy"

_SELF_SIGNED = (
    "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -days 1"
    " -subj /CN=pgwake -addext subjectAltName=IP:127.0.0.1 -keyout pgwake.key -out pgwake.pem"
)


def _read(name, replacements):
    text = (DEPLOY / name).read_text()
    for old, new in replacements.items():
        assert old in text, f"deploy/{name} no longer has {old!r}"
        text = text.replace(old, new)
    return text


class DeployedNginx(Nginx):
    """Its three `upstream_ports` have no server until a test starts one there."""

    def __init__(self):
        super().__init__(free_port(), free_port(), free_port())

    def configuration(self):
        subprocess.run(_SELF_SIGNED.split(), cwd=self.folder, capture_output=True, check=True)
        servers = zip((8001, 8002, 8003), self.upstream_ports, strict=True)
        folders = ("/run/", "/var/log/nginx/", "/etc/ssl/certs/", "/etc/ssl/private/")
        return _read(
            "nginx.conf",
            {
                "listen 443 ": f"listen 127.0.0.1:{self.port} ",
                **{f"127.0.0.1:{old} ": f"127.0.0.1:{new} " for old, new in servers},
                **dict.fromkeys(folders, ""),
            },
        )

    def url(self, path=""):
        return f"https://127.0.0.1:{self.port}{path}"

    def client(self):
        trusting = ssl.create_default_context(cafile=self.folder / "pgwake.pem")
        return httpx.Client(base_url=self.url(), verify=trusting, trust_env=False, timeout=20)

    @property
    def access_log(self):
        return (self.folder / "access.log").read_text()


class DeployedPgBouncer(PgBouncer):
    def configuration(self, host, port):
        folders = ("/var/run/postgresql", "/var/log/postgresql", "/etc/pgbouncer")
        return _read(
            "pgbouncer.ini",
            {
                "listen_port = 6432": f"listen_port = {self.port}",
                "host=127.0.0.1 port=5432": f"host={host} port={port}",
                **dict.fromkeys(folders, "."),
            },
        )
