"""Tells a file's format by its content, and gives the reader for it."""

import re

from streamcost.errors import needing_extra
from streamcost.files.context import FormatReader, ReadContext
from streamcost.files.csv_text import CsvReader
from streamcost.files.encoding import head_as_utf8
from streamcost.files.json_document import document_reader, may_be_one_object
from streamcost.files.json_text import JsonReader, is_json
from streamcost.files.mail_records import MailReader, holds_mail
from streamcost.files.ris import RisReader, holds_references
from streamcost.files.source import ZIP, ByteSource

_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_READ = "only CSV, JSON, spreadsheets, Avro, Parquet, mail and RIS are read"
_UNREAD_BINARY = {
    rb"\(\xb5/\xfd": "is compressed with Zstandard; pipe it in with `zstd -dc`",
    rb"ARROW1\0": f"is Arrow; {_READ}",
    rb"SQLite format 3\0": "is a SQLite database; export the table as CSV",
    rb"%PDF-": f"is a PDF; {_READ}",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": f"is an image; {_READ}",
}
"""The magic numbers of formats that users may try, each with what to tell them."""

_UNREAD_TEXT = {
    rb"PMID- \d|(?:%[^\n]*\n\s*)*@[A-Za-z]+\{[^\n]*\n": "is a list of references that is not in RIS",
    rb"<(?:[?!]|[A-Za-z][\w:-]*(?:/?>\s*<|>[^,;\t|]*</|\s+[\w:-]+=))|(?i:<html|<table)": "is XML or HTML",
    rb"\{\\rtf": "is a document in RTF",
}
"""How text that is no table begins. The CSV reader would make rows of its lines."""
_SIGNATURE_BYTES = 20_000


def reader_for(source: ByteSource, context: ReadContext) -> FormatReader:
    """The reader of a file's format. Raises InputError for a format that has none."""
    return _binary_reader(source, context) or _text_reader(source, context)


def _binary_reader(source: ByteSource, context: ReadContext) -> FormatReader | None:
    if source.head.startswith(b"PAR1") and b"\0" in source.head:
        from streamcost.files.parquet import ParquetReader  # pyarrow is slow to import

        return ParquetReader(source, context)
    if source.head.startswith(b"Obj\x01"):
        with needing_extra("avro", "reading Avro"):
            from streamcost.files.avro import AvroFileReader
        return AvroFileReader(source, context)
    if source.head.startswith((ZIP, _OLD_OFFICE)):
        from streamcost.files.workbook import sheet_reader  # Few files need its library.

        return sheet_reader(source, context)
    for signature, problem in _UNREAD_BINARY.items():
        if re.match(signature, source.head):
            raise context.refusal(problem)
    return None


def _text_reader(source: ByteSource, context: ReadContext) -> FormatReader:
    start = head_as_utf8(source, context)
    if holds_mail(start):
        return MailReader(source, context)
    if holds_references(start):
        return RisReader(source, context)
    for signature, kind in _UNREAD_TEXT.items():
        if re.match(signature, start[:_SIGNATURE_BYTES].lstrip()):
            raise context.refusal(f"{kind}, and no table; convert it to CSV or JSON Lines")
    if not is_json(source, start):
        return CsvReader(source, context)
    if may_be_one_object(source, start):
        return document_reader(source, context)
    return JsonReader(source, context)
