"""Reads records from CSV, JSON, Parquet and data frames, and follows JSON Lines files as they grow."""

from streamcost.files.record_file import RecordFile, open_records

__all__ = ["RecordFile", "open_records"]
