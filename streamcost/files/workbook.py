"""Reads a sheet of an Excel or OpenDocument workbook.

The sheet is written out as CSV, so that its titles, totals and typed-in amounts are read as in any export.
"""

import csv
import datetime
import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from msgspec.structs import replace as replace_struct
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from streamcost.config.names import canonical
from streamcost.files.context import ReadContext
from streamcost.files.csv_text import CsvReader
from streamcost.files.header import MAX_TITLE_ROWS
from streamcost.files.source import ByteSource


def sheet_reader(source: ByteSource, context: ReadContext) -> CsvReader:
    try:
        with source.seekable().open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet = _chosen_sheet(workbook, context)
    except CalamineError as error:
        problem = f"cannot be read as a workbook ({error}); if it is one, save the sheet as CSV"
        raise context.refusal(problem) from error
    config = context.config
    as_csv = replace_struct(config, input=replace_struct(config.input, separator=",", encoding="utf-8"))
    return CsvReader(source.copy(_lines(sheet, config.input.decimal or ".")), replace(context, config=as_csv))


def _chosen_sheet(workbook: CalamineWorkbook, context: ReadContext) -> CalamineSheet:
    """The sheet of input.sheet. Else the visible one with the most of the config's fields, then of rows."""
    found = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names, stated = [sheet.name for sheet in found], context.config.input.sheet
    if stated in names:
        return workbook.get_sheet_by_name(stated)
    if stated and len(names) > 1:
        raise context.error(f"input.sheet: {stated!r} is none of {', '.join(map(repr, names))}")
    visible = [sheet.name for sheet in found if sheet.visible == SheetVisibleEnum.Visible]
    sheets = [sheet for sheet in map(workbook.get_sheet_by_name, visible) if sheet.height]
    if not sheets:
        raise context.refusal("holds no records")
    named = context.named_fields()

    def fit(sheet: CalamineSheet) -> tuple[int, int]:
        cells = chain.from_iterable(sheet.to_python(nrows=MAX_TITLE_ROWS))
        return len(named.intersection(canonical(str(cell)) for cell in cells)), sheet.height

    chosen = max(sheets, key=fit)
    if len(sheets) > 1:
        context.note("sheet", f"only the sheet {chosen.name!r} was read; input.sheet can name another")
    return chosen


def _lines(sheet: CalamineSheet, decimal: str) -> Iterator[bytes]:
    for row in sheet.iter_rows():
        csv.writer(line := io.StringIO()).writerow(_text(cell, decimal) for cell in row)
        yield line.getvalue().encode()


def _text(cell: object, decimal: str) -> str:
    """A cell as text that can be read in only one way, whatever format the sheet shows it in."""
    match cell:
        case float() if cell.is_integer():
            return str(int(cell))
        case float():
            has_three_decimals = repr(cell)[-4:-3] == "."  # 1.234 could be a thousand and more.
            return (f"{cell!r}0" if has_three_decimals else repr(cell)).replace(".", decimal)
        case datetime.timedelta():
            return _text(cell.total_seconds(), decimal)
    return str(cell)
