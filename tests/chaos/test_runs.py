from collections import Counter

import pytest

from tests.chaos import consumers
from tests.chaos.checker import violations
from tests.chaos.run import leaks, run, without_memory
from tests.chaos.schedule import KINDS, SHARES, UPGRADE, Fault, schedule
from tests.chaos.tables import checker as tables
from tests.support import sql
from tests.support.waiting import wait_for

# These take long, or need programs that `make test` does not install.
SLOW = {UPGRADE, "promote_replica", "fill_disk", "leave_lock", "use_up_connections", "step_clock"}

pytestmark = pytest.mark.xdist_group("chaos")


@pytest.mark.slow
@pytest.mark.parametrize(
    "kinds",
    [
        pytest.param([kind for kind in KINDS if kind not in SLOW], id="quick"),
        pytest.param(KINDS, id="all", marks=[pytest.mark.long, pytest.mark.timeout(600)]),
    ],
)
def test_a_short_run_with_each_fault_breaks_no_guarantee(kinds):
    """Spark is left to the long run: its JVM would take longer to start than the rest to end."""
    faults = schedule(1, 1.25 * len(kinds), len(kinds), longest=1.5, shares=dict.fromkeys(kinds, 1))
    outcome, counts = run(faults, 1, client_count=50, spark=False), Counter()

    assert violations(outcome.history, counts) == []
    assert counts["left out"] > 0
    assert tables.violations(outcome.tables) == []
    assert (outcome.consumed > 100, outcome.consumers_violations) == (True, [])
    assert outcome.tables.mirror_counts["commit frames"] > 0
    # Memory is left to the long run: the buffers take half a minute to go.
    assert leaks(without_memory(outcome.before), outcome.after) == []
    assert outcome.after.python_blocks > 100_000
    assert set(outcome.faults) == set(kinds)
    batches, _, records, *_ = outcome.history
    assert all(record.ids for record in records)
    if UPGRADE not in kinds:  # Or the servers' buffers hold what the clients start behind.
        assert {record.enveloped for record in records if record.runs} == {False, True}
    assert {record.enveloped for record in records if any(record.commits)} == {False, True}
    assert any(batch.repeats and batch.committed for batch in batches)


@pytest.mark.long
@pytest.mark.parametrize("mutant", ["id-cursor", "no-buffer"])
def test_a_broken_pgwake_is_caught_losing_events(mutant):
    faults = [Fault(at, "drop_clients", seconds=0.3, seed=at) for at in range(3)]
    outcome = run(faults, 1, client_count=20, spark=False, mutant=mutant)

    lost = [each for each in violations(outcome.history) if each.kind == "lost"]
    assert [each for each in lost if each.detail.startswith("client")]


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("mutant", "kind", "count", "seconds", "expected"),
    [
        ("trusts-cursors", "promote_replica", 2, 1, "untold"),
        ("sheds-backlog", "fill_disk", 6, 2, "lost"),
        ("gives-up-on-a-lock", "leave_lock", 4, 2.5, "lost"),
        ("gives-up-connecting", "use_up_connections", 4, 2, "stuck"),
        ("trusts-the-clock", "step_clock", 4, 1, "needless resync"),
        ("upgrade-drops-audiences", UPGRADE, 1, 0, "wrong user"),
        ("conflates-for-all", "drop_clients", 20, 1, "stale"),
    ],
)
def test_the_bug_that_a_fault_brings_out_is_caught(mutant, kind, count, seconds, expected):
    faults = [Fault(at, kind, seconds, seed=at) for at in range(count)]
    outcome = run(faults, 1, client_count=40, spark=False, mutant=mutant)

    assert outcome.faults[kind] > 0
    assert expected in {each.kind for each in violations(outcome.history)}
    if kind == "promote_replica":
        # Which of these a mirror shows depends on where its cursor falls in the new log.
        assert {"untold", "wrong state"} & {each.kind for each in tables.violations(outcome.tables)}


@pytest.mark.slow
def test_a_handler_that_writes_outside_its_transaction_is_caught(dsn, db):
    with consumers.Group(dsn, 1, [consumers.PLANTED]).running() as group:
        wait_for(lambda: any(sql.column(db, "SELECT last_error FROM pgwake.consumers")), 60)
        assert "repeated" in {each.kind for each in group.finish(30)[1]}


def test_effects_that_are_missing_or_out_of_order_are_caught():
    logged = [("a", 1), ("b", 2), ("a", 3)]
    assert consumers.violations(logged, [("b", 2), ("a", 1), ("a", 3)]) == []
    found = consumers.violations(logged, [("a", 3), ("a", 1)])
    assert [each.kind for each in found] == ["lost", "reordered"]


def test_a_schedule_depends_on_its_seed_alone():
    assert schedule(7, 60, 30, 5) == schedule(7, 60, 30, 5) != schedule(8, 60, 30, 5)
    assert Counter(fault.kind for fault in schedule(7, 60, sum(SHARES.values()), 5)) == SHARES
