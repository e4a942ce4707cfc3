import os
from datetime import datetime

import psycopg
from sqlalchemy import DateTime, Text, create_engine, func
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

DSN = os.environ["PGWAKE_DSN"]

engine = create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(DSN))


class Base(DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "example_notes"

    id: Mapped[int] = mapped_column(primary_key=True)
    text: Mapped[str] = mapped_column(Text)
    created_at: Mapped[datetime] = mapped_column(DateTime(timezone=True), server_default=func.now())
