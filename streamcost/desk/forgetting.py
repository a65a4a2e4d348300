"""How `forget` reaches the desk, by two ways.

A record in the stream reaches every desk, wherever it runs and however long it is down, and covers the events
that it has yet to read. A desk whose folder is at hand is also erased at once, and `forget` waits for that.
"""

import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from streamcost.config import Config
from streamcost.desk.database import FILE_NAME, Database, note, open_database, reading, set_note
from streamcost.desk.erasing import erase, named_events
from streamcost.desk.messages import forget_record
from streamcost.desk.settings import desk_folder
from streamcost.engine.undo.amendments import Erasure
from streamcost.errors import StateError, StateInUse, TransportError
from streamcost.files.inlet import FileInlet
from streamcost.kafka.clients import client_for
from streamcost.kafka.inlet import KafkaInlet
from streamcost.kafka.survey import Survey

_REQUESTS = "forget-*.json"
_PAUSE_SECONDS = 0.1


def count_at_desk(erasure: Erasure, config: Config) -> int:
    """How many events an erasure would take from the desk, if that is at hand."""
    if not _is_at_hand(config):
        return 0
    with reading(desk_folder(config)) as connection:
        return len(named_events(connection, erasure))


def forget_at_desks(erasure: Erasure, config: Config, patience: float) -> str | None:
    """Take an erasure to the desks, and say how far it has come. None if there is no sign of a desk."""
    if not ((is_at_hand := _is_at_hand(config)) or config.desk):
        return None
    try:
        _announce(erasure, config)
    except TransportError as error:
        raise TransportError(
            f"{error}; the desks were not told through the stream, so run this again"
        ) from error
    finally:
        if is_at_hand:
            _erase_at_hand(erasure, config, patience)
    if is_at_hand:
        return "The desk has erased it too."
    return "The desk erases it as soon as it reads the request, which is now among the events."


def _is_at_hand(config: Config) -> bool:
    return (desk_folder(config) / FILE_NAME).exists()


def _erase_at_hand(erasure: Erasure, config: Config, patience: float) -> None:
    """Leave a request in the desk's folder, and wait for the desk. If none is running, carry it out."""
    folder, deadline = desk_folder(config), time.monotonic() + patience
    request = folder / _REQUESTS.replace("*", uuid.uuid4().hex)
    request.with_suffix(".new").write_bytes(msgspec.json.encode(erasure))
    request.with_suffix(".new").replace(request)
    while request.exists():
        if time.monotonic() > deadline:
            raise StateError(
                f"the desk in {folder} has not yet overwritten its copies, and goes on trying; "
                "run this again to make sure"
            )
        with suppress(StateInUse), open_database(folder) as database:
            Mailbox(database).serve()
        time.sleep(_PAUSE_SECONDS)


def _announce(erasure: Erasure, config: Config) -> None:
    """Write the erasure among the events, with the offsets at which those end."""
    if files := config.files:
        if config.http.ingest:
            FileInlet(files.events, lambda: None).append([forget_record(erasure)])
        return
    if (kafka := config.kafka) is None:
        return
    client = client_for(config)
    with closing(Survey(client, kafka, [kafka.events], [])) as survey:
        survey.insist()
        ends = {str(partition): held.high_watermark for partition, held in survey.ranges.items()}
    with closing(KafkaInlet(client, kafka.events)) as inlet:
        inlet.append([forget_record(msgspec.structs.replace(erasure, ends=ends))])


class Mailbox:
    """Carries out the requests in the desk's folder, and wipes the file after any erasure."""

    def __init__(self, database: Database) -> None:
        self._database, self._erased = database, set[Path]()

    def serve(self) -> None:
        """Erase what the requests name. Removing a request answers it, so that waits for the wipe."""
        with self._database.writing() as connection:
            for request in set(self._database.folder.glob(_REQUESTS)) - self._erased:
                erase(connection, msgspec.json.decode(request.read_bytes(), type=Erasure))
                self._erased.add(request)
            needs_wipe = note(connection, "needs_wipe", False)
        if needs_wipe and self._database.wipe():
            with self._database.writing() as connection:
                set_note(connection, "needs_wipe", False)
            while self._erased:
                self._erased.pop().unlink(missing_ok=True)
