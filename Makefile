# Each target does its own set-up: see docs/setup.md. ARGS goes to the target's last command.

PYTHON ?= python3
SETUP = $(PYTHON) -m scripts.setup
RUN = . .tools/activate && exec
APART = --ignore tests/spark_cluster --ignore tests/too_old

.PHONY: help demo test test-cluster test-too-old example-fastapi example-django example-rails lint bench compose-check
.NOTPARALLEL:

help:
	@echo "make demo           replay a year of flights through Spark to a live page"
	@echo "make example-rails  a small app with a live page; also example-django, example-fastapi"
	@echo "make test           lint, check types and imports, and run the tests"
	@echo "make lint           the same without the tests"
	@echo "make test-cluster   kill parts of a standalone Spark cluster mid-job"
	@echo "make test-too-old   see that PostgreSQL 13 is refused"
	@echo "make bench          measure latency, fan-out and Spark"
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

# The tests often wait, so it takes more processes than cores to keep two cores busy.
test: lint
	@$(SETUP) postgres java chromium nginx pgbouncer node rails
	$(RUN) pytest -n 4 --dist loadgroup --no-loadscope-reorder $(APART) $(ARGS)

test-cluster:
	@$(SETUP) postgres java
	$(RUN) pytest tests/spark_cluster $(ARGS)

test-too-old:
	@$(SETUP) old-postgres
	$(RUN) pytest tests/too_old $(ARGS)

lint:
	@$(SETUP) node
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/mypy -p scripts
	.venv/bin/lint-imports
	$(RUN) node_modules/.bin/prettier --log-level warn --check web/pgwake_web/browser
	$(RUN) node_modules/.bin/tsc --project web/pgwake_web/browser

bench:
	@$(SETUP) postgres cc nchan java jdbc
	$(RUN) .venv/bin/python -m benchmarks $(ARGS)

compose-check:
	@$(SETUP) compose
	. .tools/activate && $$COMPOSE --file docker-compose.yml config --quiet
