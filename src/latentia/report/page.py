"""Findings and pictures as a page that needs no network and runs no script."""

import base64
import io
import warnings
from collections.abc import Iterable
from html import escape
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from latentia import __version__
from latentia.core.files import FilePath, replacing
from latentia.estimators.summary import Findings

_LONGEST_SIDE = 1600  # Pixels.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 52rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.7rem; line-height: 1.25 }
h2 { font-size: 1.3rem; margin-top: 2.5rem; border-bottom: 1px solid #ddd }
h3 { font-size: 1rem; margin: 1.6rem 0 .4rem }
table { display: block; overflow-x: auto; border-collapse: collapse; font-size: .9rem;
        font-variant-numeric: tabular-nums }
th, td { padding: .25rem 1.2rem .25rem 0; border-bottom: 1px solid #e4e4e4; vertical-align: top;
         max-width: 36rem }
th { white-space: nowrap; border-color: #888 }
td + td { min-width: 5.6rem }
.notes { background: #fff6e0; border-left: 4px solid #e69f00; margin: 0; padding: .6rem 1rem .6rem 2rem }
figure { margin: 1.5rem 0 2.5rem; break-inside: avoid }
figure > svg { width: 100%; height: auto }
figure > img { max-width: 100%; min-width: 40% }
figcaption, footer { color: #555; font-size: .9rem }
"""


class Picture(NamedTuple):
    """One figure of a report.

    Attributes
    ----------
    caption : str
        Plain text, shown below it.
    image : matplotlib.figure.Figure, or uint8 ndarray of shape (height, width, 3)
        An array is shrunk to at most 1,600 pixels a side.

    Examples
    --------
    >>> import numpy as np
    >>> from latentia.report import Picture
    >>> Picture("The empty scene.", np.zeros((48, 64, 3), np.uint8)).caption
    'The empty scene.'
    """

    caption: str
    image: Figure | np.ndarray


def write_report(
    path: FilePath, title: str, findings: Findings, pictures: Iterable[tuple[str, Figure | np.ndarray]]
) -> None:
    """Write one HTML page that loads nothing and runs no script.

    Parameters
    ----------
    path : path
        The file to write. It appears whole or not at all.
    title : str
        The page's heading.
    findings : Findings
        A model's `summary().findings`.
    pictures : iterable of Picture
        From `pictures_for`, or your own pairs of a caption and an image.

    Examples
    --------
    >>> from pathlib import Path
    >>> import latentia
    >>> from latentia.report import pictures_for, write_report
    >>> model = latentia.Mixture(1).fit([[1.5], [2.0], [4.0]])
    >>> write_report("report.html", "Weights", model.summary().findings, pictures_for(model))
    >>> "<h1>Weights</h1>" in Path("report.html").read_text("utf-8")
    True
    """
    figures = "\n".join(
        f"<figure>{_svg(image) if isinstance(image, Figure) else _img(image, caption)}"
        f"<figcaption>{escape(caption)}</figcaption></figure>"
        for caption, image in pictures
    )
    page = f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{escape(title)}</h1>
{findings.html()}
{"<h2>Pictures</h2>" * bool(figures)}
{figures}
<footer>Made with latentia {__version__}</footer>
</body>
</html>
"""
    with replacing(path) as draft:
        draft.write_text(page, "utf-8", errors="replace")  # A file's name may hold undecodable bytes.


def _svg(figure: Figure) -> str:
    # Text stays text, so the reader's browser finds the glyphs that matplotlib's fonts lack.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.image_inline": True}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(drawing := io.StringIO(), format="svg", dpi=160, metadata=metadata)
    return "<svg" + drawing.getvalue().partition("<svg")[2]


def _img(pixels: np.ndarray, caption: str) -> str:
    image = Image.fromarray(pixels)
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.save(encoded := io.BytesIO(), "png")
    data = base64.b64encode(encoded.getvalue()).decode()
    return f'<img alt="{escape(caption)}" src="data:image/png;base64,{data}">'
