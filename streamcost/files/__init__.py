"""Reads records from files and data frames, and follows growing JSON Lines files."""

from streamcost.files.record_file import RecordFile, open_records

__all__ = ["RecordFile", "open_records"]
