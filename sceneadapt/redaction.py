"""Keeping the credentials that a URL may carry out of messages, logs and outputs."""

import logging
import re

_USER = re.compile(r"(?<=://)[^/\s?#]+@")
_PARAMETER = re.compile(
    r"([?&][\w.-]*(?:sig|token|key|credential|secret|passw|auth|policy)[\w.-]*=)[^&\s'\"]+",
    re.IGNORECASE,
)


def redacted(text: str) -> str:
    """Return text whose URLs have no user, password, signature, token or key."""
    return _PARAMETER.sub(r"\1hidden", _USER.sub("", text))


def redact_logs(*loggers: str) -> None:
    """Do the same for all that some libraries' loggers say from now on."""
    for name in loggers:
        logging.getLogger(name).addFilter(_redact_record)


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redacted(record.getMessage()), ()
    return True
