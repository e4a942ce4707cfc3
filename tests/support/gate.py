"""Holding statements at a chosen point in the database."""

import itertools

from tests.support import sql

_numbers = itertools.count()


class Gate:
    """`with Gate(db, "BEFORE INSERT ON t")`: whoever fires that trigger waits until the end.

    It is kept in sequences, which a crash of PostgreSQL does not open and no timeout breaks.
    `only` holds just the first so many. `deferred` holds them as they commit.
    """

    def __init__(self, db, event, each="ROW", when="true", only=10**9, deferred=False):
        self.db = db
        self._name = name = f"public.gate_{next(_numbers)}"
        self.arrivals_query = f"SELECT coalesce(pg_sequence_last_value('{name}_arrivals'), 0)"
        kind = "CONSTRAINT TRIGGER" if deferred else "TRIGGER"
        timing = "INITIALLY DEFERRED" if deferred else ""
        db.execute(
            f"""CREATE SEQUENCE {name}_arrivals; CREATE SEQUENCE {name}_open;
            CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
            BEGIN
                IF nextval('{name}_arrivals') <= {only} THEN
                    WHILE pg_sequence_last_value('{name}_open') IS NULL LOOP
                        PERFORM pg_sleep(0.02);
                    END LOOP;
                END IF;
                RETURN NEW;
            END $$;
            CREATE {kind} {name.replace(".", "_")} {event} {timing} FOR EACH {each}
            WHEN ({when}) EXECUTE FUNCTION {name}()"""
        )

    @property
    def arrivals(self):
        return sql.value(self.db, self.arrivals_query)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.db.execute("SELECT nextval(%s)", [f"{self._name}_open"])
