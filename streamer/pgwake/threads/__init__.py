"""The threads of a server process, which do the I/O around the dispatcher."""
