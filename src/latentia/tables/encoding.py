"""Bytes to text."""

import codecs
import re
import warnings
from itertools import islice

import chardet

from latentia.core.errors import FitWarning, InputError

# What spreadsheets save. Rarer code pages would win by chance, since a table has few letters to judge by.
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_CODE_PAGES = (
    "gb18030",
    "big5hkscs",
    "cp932",
    "cp949",
    "cp874",
    *(f"cp{page}" for page in range(1250, 1257)),
)
# Windows-1252's lead in confidence. With less, a lone £ or é is misread; with more, a few Polish words are.
_WESTERN_LEAD = 0.01
_SYMBOL_IN_WORD = re.compile("[£¥¯³¹¼¾][A-Za-zÀ-ÿ]".encode("cp1252"))  # As when Łódź is read so.
_WORD = re.compile(rb"(?:[A-Za-z]|[\x80-\xff][0-9@-~]?)+")  # A character's second byte may be ASCII.
_MOST_WORDS = 200_000


def decode(data: bytes, name: str, encoding: str | None) -> str:
    """A file's bytes as text. A code page that had to be guessed gives a `FitWarning`.

    Parameters
    ----------
    data : bytes
        The file's content.
    name : str
        What messages call the file.
    encoding : str or None
        None recognises UTF-8 and UTF-16, and otherwise guesses.

    Returns
    -------
    str
        Without a byte-order mark.

    Examples
    --------
    >>> from latentia.tables import decode
    >>> decode("name,age".encode("utf-16"), "people.csv", None)
    'name,age'
    """
    chosen = encoding or _detect(data)
    if chosen is None:
        raise InputError(f"{name} does not look like text. If it is, name its encoding with --encoding")
    try:
        text = data.decode(chosen).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"Cannot read {name}: {chosen!r} is not an encoding, as utf-8 is") from None
    except UnicodeError:
        raise InputError(f"{name} is not {chosen} text. Name its encoding with --encoding") from None
    if not encoding and chosen in _CODE_PAGES and (first := re.search(r"[^\x00-\x7f]+\w{0,10}", text)):
        word = re.split(r"\W", text[max(first.start() - 10, 0) : first.start()])[-1] + first[0][:20]
        warnings.warn(
            f"Guessed that {name} is in the encoding {chosen}, which spells {word!r}. "
            "If that is wrong, name the encoding with --encoding.",
            FitWarning,
            stacklevel=2,
        )
    return text


def _detect(data: bytes) -> str | None:
    sample = _telling_part(data)
    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=len(sample) + 1,
        compat_names=False,
        include_encodings=_UNICODE + _CODE_PAGES,
    )
    lead = 0 if _SYMBOL_IN_WORD.search(sample) else _WESTERN_LEAD
    best = max(guesses, key=lambda guess: guess["confidence"] + lead * (guess["encoding"] == "cp1252"))
    return best["encoding"] and codecs.lookup(best["encoding"]).name


def _telling_part(data: bytes) -> bytes:
    """The distinct words that are not ASCII. Among a table's numbers they would count for nothing."""
    if b"\0" in data[:1000]:  # UTF-16, or not text.
        return data[:_MOST_WORDS]
    first = None if data.isascii() else re.search(rb"[\x80-\xff]", data)
    if first is None:
        return b""
    words = islice(_WORD.finditer(data, max(first.start() - 40, 0)), _MOST_WORDS)
    return b" ".join(dict.fromkeys(word[0] for word in words if not word[0].isascii()))
