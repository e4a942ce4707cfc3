"""The `pgwake` command. Nothing here is for importing."""
