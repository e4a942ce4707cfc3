"""`pgwake` under a file limit that it cannot raise."""

import resource

from pgwake_cli.main import main

FILES = 100

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (FILES, FILES))
    main()
