"""Keeping the credentials that a URL may carry out of messages, logs and outputs."""

import logging
import re

_USER = re.compile(r"(?<=://)(?:[^/\s?#]+|[^/\s:@\[]+:(?!\d+/)[^\s@]*)@")
_NAMES = "sig|token|key|credential|secret|passw|pwd|auth|policy|jwt|hmac|session"
# A value that names an image is no secret, and may be all that tells two URLs apart.
_PARAMETER = re.compile(
    rf"([?&](?:[\w.-]*(?:{_NAMES})[\w.-]*|code)=)"
    r"(?![^&\s]*\.(?:jpe?g|png|tiff?|jp2|webp)\b)[^&\s'\"]+",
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
