"""Bytes to text."""

import chardet

from latentia.core.errors import InputError

# A table of numbers has few letters to judge by, so rarer code pages would win by chance.
DETECTED = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252")


def decode(data: bytes, name: str, encoding: str | None) -> str:
    """The text of the file called `name`, in the given encoding or else the detected one."""
    chosen = encoding or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=DETECTED)["encoding"]
    if chosen is None:
        raise InputError(f"{name} does not look like text. If it is, name its encoding with --encoding")
    try:
        return data.decode(chosen).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"Cannot read {name}: {chosen!r} is not an encoding, as utf-8 is") from None
    except UnicodeError:
        raise InputError(f"{name} is not {chosen} text. Name its encoding with --encoding") from None
