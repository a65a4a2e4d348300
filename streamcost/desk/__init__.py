"""The review desk: a consumer of events and predictions, whose reviewers' verdicts go back as labels.

`Follower` reads a `Feed` into the `Casebook`, an SQLite file, and the pages read that through `CaseFinder`.
`Verdicts` writes to the stream first and to the casebook second, so the stream is the record that counts.
"""
