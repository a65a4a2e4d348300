"""Sets up what an earlier format left: its files on disk, and its partition's records."""

from streamcost.events.records import Record


def partition(values, first=0):
    return [Record("events", offset, value) for offset, value in enumerate(values, first)]


def put(files, directory):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
