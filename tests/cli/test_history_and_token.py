import json

import jwt

import pgwake
from tests.support import sql
from tests.support.tokens import SECRET


def test_history(run, dsn, db):
    def history(*options):
        done = run("history", "a*", "--dsn", dsn, *options)
        return [json.loads(line) for line in done.stdout.splitlines()], done.stderr

    pgwake.publish(db, "a", 1, visible_to=[])
    pgwake.publish(db, "a", "typing", transient=True)
    sql.publish(db, "ab", 2, 3)
    (first, second), note = history("--limit", 2)
    assert (first["data"], second["data"]) == (1, 2)
    assert note == f"For more, pass --since {second['cursor']}\n"
    assert history("--reverse", "--since", second["cursor"]) == ([first], "")
    assert run("history", "a", "--limit=0", "--dsn", dsn).stdout == sql.head(db, "a") + "\n"

    sql.expire_all(db)
    sql.publish(db, "a", 4)
    (kept,), note = history("--since", first["cursor"])
    assert kept["data"] == 4
    assert "may have been missed" in note


def test_token(run, fails):
    options = ["--sub=7", "--subscribe=a", "--subscribe=b:*", "--publish=a", "--group=staff"]
    options += ['--info={"name": "Ada"}', "--admin", "--expires-in=60", "--audience=live"]
    signed = run("token", *options, cold=True, PGWAKE_SECRET=SECRET).stdout.strip()
    claims = jwt.decode(signed, SECRET, ["HS256"], audience="live")
    assert claims.pop("exp") - int(claims.pop("iat")) == 60
    assert claims == {
        "sub": "7",
        "subscribe": ["a", "b:*"],
        "publish": ["a"],
        "groups": ["staff"],
        "info": {"name": "Ada"},
        "admin": True,
        "aud": "live",
    }
    assert "PGWAKE_SECRET is not set" in fails("token")
    assert "openssl rand" in fails("token", PGWAKE_SECRET="short")
    assert "reserves" in run("token", "--group=user:1", status=2, PGWAKE_SECRET=SECRET).stderr


def test_serve_refuses_wrong_access_settings(run):
    assert "openssl rand" in run("serve", status=2, PGWAKE_SECRET="short").stderr
    assert "orders=shop.open_orders" in run("serve", "--snapshot=orders", status=2).stderr
