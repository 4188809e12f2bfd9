"""One JSON object a line, on standard error. Keys and callers' data are never logged."""

import json
import logging
import traceback
from datetime import UTC, datetime
from typing import Any

_LEVELS = logging.getLevelNamesMapping()
_logger = logging.getLogger("genbound")


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage().strip(),
            "pid": record.process,
            **getattr(record, "facts", {}),
        }
        if record.exc_info and record.exc_info[1]:
            # An exception's message may quote data, so give only its kind and its frames.
            frames = traceback.extract_tb(record.exc_info[2])
            line["exception"] = type(record.exc_info[1]).__name__
            line["frames"] = [f"{each.filename}:{each.lineno} {each.name}" for each in frames]
        return json.dumps(line)


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    _logger.setLevel(logging.INFO)


def log(event: str, level: str = "info", /, error: Any = None, **facts: Any) -> None:
    _logger.log(_LEVELS[level.upper()], event, exc_info=error, extra={"facts": facts})
