"""Records from files, as people really save them."""

from streamcost.files.record_file import RecordFile, open_records

__all__ = ["RecordFile", "open_records"]
