"""Logs on standard error: one line each, as text or as JSON."""

import datetime
import json
import logging

from streamcost.escaping import printable


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        message = printable(record.message)
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {record.levelname.lower()}: {message}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.datetime.fromtimestamp(record.created, datetime.UTC).isoformat(
            timespec="milliseconds"
        )
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        return json.dumps(
            line | ({"traceback": self.formatException(record.exc_info)} if record.exc_info else {})
        )


def set_up(log_format: str) -> logging.Logger:
    """Other libraries log only at CRITICAL, since their lines may quote records or credentials."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    logging.basicConfig(handlers=[handler], level=logging.CRITICAL, force=True)
    log = logging.getLogger("streamcost")
    log.setLevel(logging.INFO)
    return log
