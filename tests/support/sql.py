"""Short ways to ask the database things."""


def value(conn, query, *params):
    return conn.execute(query, params or None).fetchone()[0]


def column(conn, query, *params):
    return [row[0] for row in conn.execute(query, params or None)]


def sequence(conn, queue="default"):
    return value(conn, "SELECT pgwake.sequence(%s)", queue)


def logged(conn, queue="default"):
    """The data of the queue's events, in order, once all that wait have a position."""
    sequence(conn, queue)
    return column(conn, f"SELECT message FROM pgwake.a_{queue} ORDER BY position")


def waiting(conn, queue="default"):
    return value(conn, "SELECT waiting FROM pgwake.queues WHERE queue = %s", queue)


def expire_all(conn, queue="default"):
    """Have retention remove everything that is in the log now."""
    sequence(conn, queue)
    with conn.transaction():
        conn.execute("UPDATE pgwake.meta SET retention = '1 microsecond' WHERE queue = %s", [queue])
        removed = value(conn, "SELECT pgwake.trim(%s)", queue)
        conn.execute("UPDATE pgwake.meta SET retention = '24 hours' WHERE queue = %s", [queue])
    return removed
