import time


def wait_for(condition, timeout=20):
    """Return the first truthy result of `condition`; fail if none comes in time."""
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"still false after {timeout} s: {condition}"
        time.sleep(0.01 if waited < 2 else 0.1)  # A long wait leaves the cores to other tests.
    return result
