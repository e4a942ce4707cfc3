import time


def wait_for(condition, timeout=20):
    """Return the first truthy result of `condition`; fail if none comes in time."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(0.01)
    return result
