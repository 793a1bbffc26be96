"""Numbers as people write them."""

import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from latentia.tables.arrays import Cells, blank_out, matches, to_mask, try_cast

BLANK = r"n\.?a\.?|#?n/a|<na>|nan|nat|null|none|\\n|--|" "[-\N{EN DASH}—?.]"
SIGN = "(?:[ACR]|US|HK)?[$]|[€£¥₹₩₽元%]|USD|EUR|GBP|CHF|CNY|RMB|JPY"
MINUS = "\N{MINUS SIGN}\N{EN DASH}"
# Anything that might be a number in some convention.
LOOSE = rf"[-+({MINUS} ]*(?:{SIGN})?[-( ]*[.,]?\d[\d.,'\s]*(?:e[-+]?\d+)?(?:{SIGN})?[-)]?|[-+]?inf(?:inity)?"
# A number with a unit or a bound, which is not to be mistaken for a category.
MEASURED = r"[<>≤≥~≈]=? ?-?[\d.,]+|-?[\d.,]+(?: \S{1,8}|[kcm]?[gmls]|°[CF]?|\p{Han}{1,2})"
# A point that cannot be separating thousands.
PROVES_POINT = r"-?(?:\d*\.(?:\d\d?|\d{4,})|(?:0|\d{4,})\.\d+)(?:e.*)?"
# Versions and addresses, which are words.
DOTTED = r"\d+(?:\.\d+){2,}"
IP_ADDRESS = r"(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)(?:\.|$)){4}"
THOUSANDS = {".": ",", ",": "."}  # By decimal mark.


def spelling(decimal: str) -> str:
    """The pattern of a number with this decimal mark, its thousands grouped or not."""
    gap = f"[{THOUSANDS[decimal]} ']"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{gap}\d{{3}})+"
    if decimal == ".":
        whole += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # Lakhs and crores.
    return rf"[-+]?(?:(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d+)?|inf(?:inity)?)"


def undecorated(text: pa.Array) -> pa.Array:
    """Without currency and percent signs, and with a plain minus for each way to write a negative."""
    for pattern, plain in (
        (f" ?(?:{SIGN}) ?", ""),
        (f"[{MINUS}]", "-"),
        ("\N{RIGHT SINGLE QUOTATION MARK}", "'"),
        (r"^\((.+)\)$|^(.*\d)-$", r"-\1\2"),
    ):
        text = pc.replace_substring_regex(text, pattern, plain)
    return text


def parse(text: pa.Array, decimal: str) -> pa.Array:
    """Undecorated cells that all match `spelling(decimal)`."""
    ungrouped = pc.replace_substring_regex(text, f"[{THOUSANDS[decimal]} ']", "")
    return parse_plain(pc.replace_substring(ungrouped, decimal, "."))


def parse_plain(text: Cells) -> Cells | None:
    """Cells like 12 and -3.5e2, as integers if all are whole, or None if any is spelled otherwise."""
    reals = try_cast(text, pa.float64())
    if reals is None:
        return None
    reals = without_nan(reals)
    whole = try_cast(reals, pa.int64())
    if whole is None:
        return reals
    if (pc.max(pc.abs(reals)).as_py() or 0) < 2**53:
        return whole
    exact = try_cast(text, pa.int64())
    return reals if exact is None else exact


def plainly(values: pa.Array) -> pa.Array:
    return values.cast(pa.string())


def speller(example: str, decimal: str) -> Callable[[pa.Array], pa.Array]:
    """Writes numbers with this decimal mark, and with the example's currency or percent sign."""
    sign = re.search(f" ?(?:{SIGN}) ?", example)
    is_before = sign is not None and not re.search(r"\d", example[: sign.start()])
    before, after = ("", "") if sign is None else (sign[0], "") if is_before else ("", sign[0])

    def spell(values: pa.Array) -> pa.Array:
        digits = pc.replace_substring(plainly(values), ".", decimal)
        return pc.replace_substring_regex(digits, "^(-?)(.+)$", rf"\1{before}\2{after}")

    return spell


def without_blanks(text: Cells) -> Cells:
    return blank_out(text, matches(text, BLANK))


def without_nan(reals: Cells) -> Cells:
    return blank_out(reals, to_mask(pc.is_nan(reals)))
