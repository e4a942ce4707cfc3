# Each target does its own set-up: see docs/setup.md. ARGS goes to the target's last command.

PYTHON ?= python3
SETUP = $(PYTHON) -m scripts.setup
RUN = . .tools/activate && exec
TESTED = postgres java chromium nginx pgbouncer node rails
# The tests often wait, so it takes more processes than cores to keep two cores busy.
PYTEST = pytest -n 4 --dist loadgroup --no-loadscope-reorder --ignore tests/spark_cluster --ignore tests/too_old
LOWEST_TESTS = tests/cli tests/migrations tests/streamer tests/web \
	--ignore tests/cli/demo --ignore tests/web/browser

.PHONY: help demo test test-long test-quick test-cluster test-too-old test-postgres-14 test-postgres-newest chaos fuzz
.PHONY: test-firefox test-spark-versions test-lowest example-fastapi example-django example-rails example-orders example-spark example-chat migration js lint bench plots compose-check
.NOTPARALLEL:

help:
	@echo "make demo           replay a year of flights through Spark to a live page"
	@echo "make example-orders a React order board for two tenants, on live tables"
	@echo "make example-spark  a table, summed by Spark into another, which a page mirrors"
	@echo "make example-chat   a chat whose answers stream in, outlast a reload, and can be stopped"
	@echo "make example-rails  a small app with a live page; also example-django, example-fastapi"
	@echo "make test           lint, check types and imports, and run the tests"
	@echo "make test-quick     the tests that need only PostgreSQL and are not slow"
	@echo "make lint           lint, and check types and imports"
	@echo "make migration      derive the unreleased migration from migrations/schema"
	@echo "make js             build the server's /pgwake.js from clients/js"
	@echo "make test-long      the tests that make test leaves out for their length"
	@echo "make test-firefox   the client's browser tests in Firefox"
	@echo "make test-cluster   kill parts of a standalone Spark cluster mid-job"
	@echo "make test-spark-versions  the Spark tests on 3.5, each 4.x and Spark Connect"
	@echo "make test-too-old   see that PostgreSQL 13 is refused"
	@echo "make test-postgres-14  the tests on that version; also test-postgres-newest"
	@echo "make test-lowest    the tests on the lowest declared version of each dependency"
	@echo "make chaos          2,000 faults in about 45 minutes, and a check of all that was delivered"
	@echo "make fuzz           fuzz the parsers and the frame encoder"
	@echo "make bench          measure speed and costs beside Nchan, sse-starlette, PgQ and JDBC"
	@echo "make plots          draw the last benchmark into docs/"
	@echo "make compose-check  validate docker-compose.yml"

demo:
	@$(SETUP) postgres java
	@$(RUN) pgwake demo $(ARGS)

example-fastapi:
	@$(SETUP) postgres
	@$(RUN) python examples/fastapi/run.py $(ARGS)

example-django:
	@$(SETUP) postgres
	@$(RUN) python examples/django/run.py $(ARGS)

example-rails:
	@$(SETUP) postgres node rails
	@$(RUN) python examples/rails/run.py $(ARGS)

example-orders:
	@$(SETUP) postgres node
	@$(RUN) python examples/orders/run.py $(ARGS)

example-chat:
	@$(SETUP) postgres node
	@$(RUN) python examples/chat/run.py $(ARGS)

example-spark:
	@$(SETUP) postgres java
	@$(RUN) python examples/spark/run.py $(ARGS)

# Installing programs leaves a core free, so the linters run meanwhile.
test:
	@$(SETUP) node
	@$(MAKE) --no-print-directory lint SETUP=true & $(SETUP) $(TESTED); status=$$?; wait $$! && exit $$status
	$(RUN) $(PYTEST) -m "not long" $(ARGS)

# A chaos run has a dozen busy processes. Beside several of them, Spark's tests run out of time.
test-long:
	@$(SETUP) $(TESTED) cc
	$(RUN) $(PYTEST) -n 2 -m long $(ARGS)

# A later Playwright sends commands that Firefox 153 does not know.
test-firefox:
	@$(SETUP) postgres node nginx firefox
	$(RUN) env PGWAKE_FIREFOX="$$FIREFOX" uv run --no-sync --with 'playwright==1.63.*' \
		python -m pytest -n 2 -o "testpaths=tests/web/browser tests/clients/js" -m "not chromium_only" $(ARGS)

test-quick:
	@$(SETUP) postgres
	$(RUN) $(PYTEST) -m "not slow and not long" $(ARGS)

test-postgres-14 test-postgres-newest: test-%:
	@$(SETUP) $(TESTED) $*
	$(RUN) env PGWAKE_POSTGRES_BIN="$$OTHER_POSTGRES_BIN" $(PYTEST) -m "not long" $(ARGS)

# The test tools declare no lowest versions, so only pgwake's own dependencies are held down.
LOWEST = .tools/lowest
test-lowest:
	@$(SETUP) postgres java
	$(RUN) uv venv --quiet --clear --python 3.11 $(LOWEST)
	$(RUN) uv pip install --quiet --python $(LOWEST) --editable . --group dev
	$(RUN) uv pip install --quiet --python $(LOWEST) --upgrade --resolution lowest-direct \
		--compile-bytecode --requirements pyproject.toml
	. .tools/activate && . $(LOWEST)/bin/activate && exec $(PYTEST) $(or $(ARGS),$(LOWEST_TESTS))

chaos:
	@$(SETUP) postgres java pgbouncer cc
	$(RUN) python -m tests.chaos $(ARGS)

fuzz:
	@$(SETUP) postgres
	$(RUN) uv run --no-sync --with atheris python -m tests.fuzz $(ARGS)

test-cluster:
	@$(SETUP) postgres java
	$(RUN) pytest tests/spark_cluster $(ARGS)

test-spark-versions:
	@$(SETUP) postgres java chromium pgbouncer
	$(RUN) python -m tests.spark.versions $(VERSIONS) -- $(ARGS)

test-too-old:
	@$(SETUP) old-postgres
	$(RUN) pytest tests/too_old $(ARGS)

migration:
	@$(PYTHON) -m scripts.migration

js:
	@$(SETUP) node
	$(RUN) node clients/js/build.js

lint:
	@$(SETUP) node
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/mypy -p scripts
	.venv/bin/lint-imports
	$(RUN) node_modules/.bin/prettier --log-level warn --check clients/js examples/chat examples/orders tests/clients/js
	$(RUN) node_modules/.bin/tsc --project clients/js
	$(RUN) node_modules/.bin/tsc --project examples/orders

bench:
	@$(SETUP) postgres cc nchan pushpin pgq java jdbc
	$(RUN) .venv/bin/python -m benchmarks --save .tools/bench.json $(ARGS)

plots:
	@$(SETUP)
	$(RUN) uv run --no-sync --with matplotlib python -m benchmarks.plots .tools/bench.json docs

compose-check:
	@$(SETUP) compose
	. .tools/activate && $$COMPOSE --file docker-compose.yml config --quiet
