"""The `pgwake` command, which on SIGUSR1 says how many blocks of memory Python has in use."""

import os
import re
import signal
import sys

from pgwake_cli.main import main
from tests.support.waiting import wait_for

_REPORT = "blocks in use: "


def blocks_in_use(server):
    def reports():
        return re.findall(rf"{_REPORT}(\d+)\n", server.log)

    earlier = len(reports())
    server.process.send_signal(signal.SIGUSR1)
    return int(wait_for(lambda: reports()[earlier:])[0])


def run():
    signal.signal(signal.SIGUSR1, _report)
    main()


def _report(*_):
    os.write(2, f"{_REPORT}{sys.getallocatedblocks()}\n".encode())


if __name__ == "__main__":
    run()
