"""The checks that the checkup runs, one to a file. Each watches the stream, and gives warnings as text."""
