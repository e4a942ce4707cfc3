# Two images: "server" runs any pgwake command but the demo; "demo" adds Spark and Java.

FROM python:3.12-slim-bookworm AS base
RUN pip install --no-cache-dir uv==0.13.15 && useradd --create-home pgwake
ENV UV_PROJECT_ENVIRONMENT=/opt/pgwake UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
ENV PATH=/opt/pgwake/bin:$PATH PYTHONUNBUFFERED=1
WORKDIR /src
COPY pyproject.toml uv.lock ./
EXPOSE 8000
ENTRYPOINT ["pgwake"]

FROM base AS demo
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*
# Dependencies first, so that a change to the source does not download Spark again.
RUN uv sync --locked --no-dev --extra demo --no-install-project
COPY . .
RUN uv sync --locked --no-dev --extra demo --no-editable
USER pgwake
CMD ["demo", "--host", "0.0.0.0", "--no-browser"]

FROM base AS server
RUN uv sync --locked --no-dev --no-install-project
COPY . .
RUN uv sync --locked --no-dev --no-editable
USER pgwake
CMD ["serve", "--host", "0.0.0.0"]
