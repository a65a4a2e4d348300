"""Reads references in RIS, as reference managers, databases and screening tools export them."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from xxhash import xxh3_64_hexdigest

from streamcost.events.records import Fields
from streamcost.files.context import RawRecords, ReadContext, in_batches
from streamcost.files.encoding import to_utf8
from streamcost.files.source import ByteSource

_START = re.compile(rb"\s*+(?:[^\r\n]*+[\r\n]++){0,10}?TY  ?- +\w[^\r\n]*+\s++[A-Z][A-Z0-9]  ?-")
_TAG = re.compile(r"^\ufeff?(?:([A-Z][A-Z0-9])  |(TY|ER|TI|T1|AB|AU|KW|N1|PY|DO|ID) )-(?: |$)")
"""A tag, also behind a byte order mark where files were joined, and a usual one with a space too few."""
_TEXTS = {
    "type": "TY",
    "doi": "DO",
    "title": "TI T1 CT BT",
    "abstract": "AB N2",
    "journal": "JF JO T2 JA J2",
    "language": "LA",
    "publisher": "PB",
    "database": "DB",
    "accession_number": "AN",
    "ris_label": "LB",
    "research_notes": "RN",
} | {f"custom{number}": f"C{number}" for number in range(1, 9)}
"""Each field that holds one text, with the tags that it may be under, the usual one first."""
_LISTS = {"authors": "AU A1", "keywords": "KW"}
_TAGS = " ".join([*_TEXTS.values(), *_LISTS.values(), "ID N1 PY Y1 DA"]).split()
_YEAR = re.compile(r"\d{4}")
_SCREENING = re.compile(r"ASReview_(?:relevant|irrelevant|not_seen)|RAYYAN-")
_DECISIONS = {
    1: re.compile(r'ASReview_relevant|=>\s*"Included"'),
    0: re.compile(r'_irrelevant|=>\s*"Excluded"'),
}


def holds_references(start: bytes) -> bool:
    return _START.match(start) is not None


class RisReader:
    """Gives an event for each reference, in the order of the file."""

    def __init__(self, source: ByteSource, context: ReadContext) -> None:
        import rispy  # Few files need it.

        self._source, self._context = source, context
        self._parser = rispy.RisParser(
            mapping={tag: tag for tag in _TAGS}, list_tags=_TAGS, skip_unknown_tags=True
        )

    @property
    def progress(self) -> float | None:
        return self._source.progress

    def read(self) -> Iterator[RawRecords]:
        recoded = self._source.copy(to_utf8(self._source.chunks(), self._context))
        with recoded.seekable().open(encoding="utf-8", errors="replace") as file:
            references = chain.from_iterable(map(self._parser.parse_lines, map(iter, _references(file))))
            yield from in_batches(map(_fields, references))

    def preview(self) -> Iterator[RawRecords]:
        """Nothing, since references have no times."""
        return iter(())


def _references(lines: Iterable[str]) -> Iterator[list[str]]:
    """The lines of each reference. Each gets an end, since the library drops or joins those that lack one."""
    reference: list[str] = []
    for line in lines:
        tidy = _TAG.sub(lambda tag: f"{tag[1] or tag[2]}  - ", line.rstrip())
        if tidy.startswith("TY  - "):
            yield [*reference, "ER  - "]
            reference = [tidy]
        elif reference and tidy:
            reference.append(tidy)
    yield [*reference, "ER  - "]


def _fields(tags: dict[str, str | list[str]]) -> Fields:
    """A reference as an event. Its id is its ID, its DOI, or else a hash of its title, abstract and year."""

    def items(names: str) -> list[str]:
        found = next(filter(None, map(tags.get, names.split())), [])
        return [found] if isinstance(found, str) else list(filter(None, found))

    texts = {name: " ".join(items(names)) for name, names in _TEXTS.items()}
    year = int(found[0]) if (found := _YEAR.search(" ".join(items("PY Y1 DA")))) else None
    content = ascii([texts["title"], texts["abstract"], year]).encode()
    identity = " ".join(items("ID")) or texts["doi"] or xxh3_64_hexdigest(content)
    # A screening tool's note gives the label away, so it is no feature.
    notes = "; ".join(note for note in items("N1") if not _SCREENING.search(note))
    lists = {name: items(names) for name, names in _LISTS.items()}
    fields = {"id": identity, **texts, "year": year, **lists, "notes": notes}
    return {name: value for name, value in fields.items() if value} | _label(items("N1"))


def _label(notes: list[str]) -> Fields:
    """The decision that ASReview or Rayyan has noted. There is none where reviewers disagree."""
    screening = " ".join(filter(_SCREENING.search, notes))
    labels = [label for label, wording in _DECISIONS.items() if wording.search(screening)]
    return {"label": labels[0]} if len(labels) == 1 else {}
