import pytest

from tests.support import sql


@pytest.fixture
def db(db):
    """With the shop that the examples assume."""
    db.execute(
        """CREATE TABLE orders (id int, status text, customer text, due date);
        INSERT INTO orders VALUES (42, 'open', '7', '2000-01-01')"""
    )
    sql.create_queues(db, "orders", "prices")
    return db
