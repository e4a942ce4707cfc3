from alembic import context
from models import Base, engine

with engine.connect() as connection:
    # A version table of its own, in case the database is also another app's.
    context.configure(connection, target_metadata=Base.metadata, version_table="example_version")
    with context.begin_transaction():
        context.run_migrations()
