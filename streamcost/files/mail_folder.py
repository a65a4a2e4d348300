"""Reads a folder of mail, such as .eml files, mboxes or a Maildir, as one file in order of time."""

import math
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, NamedTuple

from streamcost.errors import InputError
from streamcost.events.mail import Mail
from streamcost.events.records import FILE, FOLDER, Unreadable
from streamcost.files.context import RawRecord, RawRecords, ReadContext, in_batches
from streamcost.files.folder import natural_order
from streamcost.files.mail_records import holds_mail, mail_fields, messages_in
from streamcost.files.source import ByteSource, display_name

_MAILDIR_PARTS = ("cur", "new")
_ENDINGS = re.compile(r"(?:\.(?:mbox|mbx|gz|bz2|xz|zip))+$")
_FILES_SAMPLED = 10


class _Spooled(NamedTuple):
    """A message that waits in a temporary file for its turn."""

    time: float
    number: int
    """Its place among the messages of its folder."""
    folder: str
    file: str
    start: int
    size: int


class MailFolderReader:
    """Merges the messages of all subfolders, so that spam/ and ham/ come as they arrived."""

    def __init__(self, folder: Path, context: ReadContext) -> None:
        self._folder, self._context = folder, context
        self.progress = 0.0

    def read(self) -> Iterator[RawRecords]:
        return in_batches(self._records())

    def preview(self) -> Iterator[RawRecords]:
        """Nothing, since no date of a mail is ambiguous."""
        return iter(())

    def _records(self) -> Iterator[RawRecord]:
        messages: list[_Spooled] = []
        sizes, damaged = Counter[str](), list[Unreadable]()
        with tempfile.TemporaryFile() as spool:
            for path in _files_in(self._folder):
                try:
                    messages += self._spooled(path, spool, sizes)
                except InputError as error:
                    damaged.append(Unreadable("bad_row", str(error), ""))
            # Where times are equal or missing, each folder is spread evenly among the others.
            messages.sort(key=lambda each: (each.time, (each.number + 0.5) / sizes[each.folder]))
            for done, message in enumerate(messages, 1):
                spool.seek(message.start)
                self.progress = done / len(messages)
                yield mail_fields(spool.read(message.size)) | {FILE: message.file, FOLDER: message.folder}
        yield from damaged

    def _spooled(self, path: Path, spool: IO[bytes], sizes: Counter[str]) -> Iterator[_Spooled]:
        """Copy a file's messages to the spool, and count them in the `sizes` of the folders."""
        file = "/".join(display_name(Path(part)) for part in path.relative_to(self._folder).parts)
        with ExitStack() as stack:
            source = ByteSource(path, stack)
            if not (_is_named_as_mail(path) or holds_mail(source.head)):
                self._context.note("no mail", f"files that hold no mail were skipped, such as {file}")
                return
            folder = ""
            for raw, share in messages_in(source):
                folder = folder or _folder_of(path, has_several=share < 1)
                time = Mail(raw).time
                seconds = time.timestamp() if time else -math.inf
                yield _Spooled(seconds, sizes[folder], folder, file, spool.tell(), spool.write(raw))
                sizes[folder] += 1


def is_mail_folder(folder: Path) -> bool:
    """Whether at least half of some of a folder's files hold mail. Others may be a mail program's indexes."""
    paths = list(_files_in(folder))
    sample = paths[:: math.ceil(len(paths) / _FILES_SAMPLED) or 1]
    return bool(sample) and 2 * sum(map(_is_mail_file, sample)) >= len(sample)


def _is_mail_file(path: Path) -> bool:
    with suppress(InputError), ExitStack() as stack:  # Whichever reader is chosen reports the damage.
        return _is_named_as_mail(path) or holds_mail(ByteSource(path, stack).head)
    return False


def _is_named_as_mail(path: Path) -> bool:
    return ".eml" in map(str.lower, path.suffixes) or _is_maildir(path.parent.parent)


def _is_maildir(folder: Path) -> bool:
    return all((folder / name).is_dir() for name in _MAILDIR_PARTS)


def _folder_of(path: Path, *, has_several: bool) -> str:
    """The name under which a mail program would show a file's messages. An mbox is a folder itself."""
    holder = path if has_several or ".mbox" in path.suffixes else path.absolute().parent
    if holder.name in (*_MAILDIR_PARTS, "mbox") and (holder is path or _is_maildir(holder.parent)):
        holder = holder.parent
    return _ENDINGS.sub("", display_name(holder)).lstrip(".")


def _files_in(folder: Path) -> Iterator[Path]:
    """The files that may hold mail. A Maildir has its subfolders under hidden names, and its own indexes."""
    try:
        paths, is_maildir = sorted(folder.iterdir(), key=natural_order), _is_maildir(folder)
        for path in paths:
            if path.name.startswith((".", "_")) and not _is_maildir(path):
                continue
            if path.is_dir() and not (is_maildir and path.name == "tmp"):
                yield from _files_in(path)
            elif path.is_file() and path.stat().st_size and not is_maildir:
                yield path
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
