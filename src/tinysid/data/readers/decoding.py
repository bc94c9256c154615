"""A text file's bytes, as UTF-8 with one kind of line end."""

import re

from tinysid.errors import DataError, OptionError

# A log has too few letters to tell more code pages apart: with others on offer, `°C` is taken for Chinese.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252", "latin_1"]
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")


def to_utf8(raw: bytes, source: str, encoding: str | None) -> tuple[bytes, str]:
    """The text, and the encoding that it had."""
    from charset_normalizer import from_bytes

    binary = DataError(f"{source} is a binary file, or needs --encoding. Save it as CSV, a workbook or Parquet")
    if encoding is None:
        match = from_bytes(raw, threshold=10, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
        if match is None:
            raise binary
        encoding = match.encoding.replace("_", "-")
    try:
        text = raw.decode(encoding)
    except LookupError:
        raise OptionError(f"--encoding {encoding} is not known; try utf-8, cp1250, cp1252, gbk or shift_jis") from None
    except UnicodeError:
        raise DataError(f"{source} is truncated, or not {encoding} text; give its --encoding") from None
    text = text.removeprefix("\ufeff").rstrip("\0\x1a")  # a power cut leaves zeros at the end, and DOS a Ctrl-Z
    if len(_CONTROL.findall(text[:4096])) > len(text[:4096]) / 50:
        raise binary
    if not text or text.isspace():
        raise DataError(f"{source} is empty")
    return text.encode().replace(b"\r\n", b"\n").replace(b"\r", b"\n"), encoding
