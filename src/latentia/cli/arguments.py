"""The command line. It imports nothing heavy, so that `--help` is instant."""

import argparse
from collections.abc import Callable, Sequence
from typing import NoReturn

from latentia import __version__


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"latentia: error: {message} (see {self.prog} --help)\n")


def parse(words: Sequence[str]) -> argparse.Namespace:
    joined: list[str] = []
    for word in words:
        # argparse would take -999,-99 for an option.
        if joined[-1:] in (["--missing"], ["--not-missing"]) and not word[:3].lstrip("-").isalpha():
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return parser().parse_args(joined)


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="latentia",
        description="Find the hidden structure in tables, sequences, texts, images and video.",
    )
    top.add_argument("--version", action="version", version=f"latentia {__version__}")
    commands = top.add_subparsers(title="commands", dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, run: str, purpose: str, what: str, results: str, *, counts: bool = True
    ) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=purpose, description=purpose[0].upper() + purpose[1:] + ".")
        own.set_defaults(run=run)
        if name == "predict":
            own.add_argument("saved", metavar="MODEL", help="a file written by --model or by save")
        own.add_argument("input", metavar=what, help=_INPUTS[what])
        own.add_argument("-o", "--output", metavar="FILE", help=f"write {results}")
        own.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
        own.add_argument("--seed", type=_from(0), default=0, metavar="N", help="the random seed (default 0)")
        own.add_argument("--jobs", type=_from(1), metavar="N", help="threads (default: all cores)")
        if name != "predict":
            own.add_argument("--model", metavar="FILE", help="save the model, for latentia predict")
            own.add_argument(
                "--report", metavar="FILE.html", help="write a self-contained page with pictures"
            )
        if counts:
            own.add_argument(
                "-k",
                type=_counts,
                default="auto",
                metavar="N|A-B|auto",
                help="how many components (default auto)",
            )
        return own

    rows = "the rows with their results (.csv, .tsv, .xlsx, .parquet, or - for standard output)"
    cluster = command("cluster", "tabular:cluster", "find the segments in a table", "TABLE", rows)
    regimes = command("regimes", "tabular:regimes", "find the hidden states of sequences", "TABLE", rows)
    impute = command(
        "impute",
        "tabular:impute",
        "fill in a table's blanks",
        "TABLE",
        "the completed table (default: standard output)",
    )
    topics = command(
        "topics", "texts:topics", "find the topics of texts", "PATH", "each document's mix of topics"
    )
    segment = command(
        "segment",
        "vision:segment",
        "cut an image into regions",
        "IMAGE",
        "the label image or mask (.png, .tif)",
    )
    track = command(
        "track", "vision:track", "track what moves in a video", "VIDEO", "a CSV of boxes", counts=False
    )
    predict = command(
        "predict",
        "predict:predict",
        "apply a saved model to new data",
        "INPUT",
        "the results (default for rows: standard output)",
        counts=False,
    )

    for own in (cluster, regimes, impute):
        own.add_argument("--columns", action="append", metavar="a,b", help="use only these columns")
        own.add_argument(
            "--exclude", action="append", metavar="a,b", help="keep these columns out of the model"
        )
        own.add_argument(
            "--family",
            action="append",
            default=[],
            metavar="[COL=]NAME",
            help="set a column's family, such as visits=poisson:days or heads=binomial:10, or all columns'",
        )
        own.add_argument(
            "--covariance",
            default="full" if own is impute else None,
            metavar="TYPE",
            help="full, tied, diag, spherical, factor, an mclust code, or auto (default: "
            + ("full)" if own is impute else "chosen among the plain ones)"),
        )
        own.add_argument(
            "--criterion",
            choices=["bic", "aic", "icl", *(["groups"] if own is not impute else [])],
            help="what chooses among models (default: "
            + ("the error in held-out cells)" if own is impute else "groups)"),
        )
        own.add_argument("--weight", metavar="COL", help="how many times each row counts")
        own.add_argument(
            "--id",
            metavar="COL",
            help="which sequence a row belongs to"
            if own is regimes
            else "an identifier, to keep but not to model",
        )
    regimes.add_argument(
        "--time", metavar="COL", help="what orders a sequence's rows (default: the file's order)"
    )
    for own, what in ((cluster, "the segments' shares"), (regimes, "the moves between states")):
        own.add_argument(
            "--predictors", action="append", metavar="a,b", help="regress the other columns on these"
        )
        own.add_argument("--covariates", action="append", metavar="a,b", help=f"let {what} depend on these")
    cluster.add_argument("--group", metavar="COL", help="rows with the same value here share one segment")
    regimes.add_argument(
        "--lags", type=_from(0), metavar="N", help="regress on so many earlier rows (default: chosen)"
    )
    regimes.add_argument(
        "--left-to-right", action="store_true", help="begin in state 0, and never go back to a state"
    )
    steps = regimes.add_mutually_exclusive_group()
    for option, kind, purpose in (
        ("--changes", "differences", "model each step's difference, not the value"),
        ("--returns", "returns", "model each step's log return, not the value"),
    ):
        steps.add_argument(option, dest="changes", action="store_const", const=kind, help=purpose)
    cluster.add_argument("--device", metavar="cuda", help="fit on a GPU")
    cluster.add_argument("--checkpoint", metavar="FILE", help="keep progress here, and resume from it")
    impute.add_argument(
        "--bounds",
        action="append",
        default=[],
        metavar="COL=LOW:HIGH",
        help="the possible values of a column, such as score=0:10 or income=0: (default: as observed)",
    )
    impute.add_argument(
        "--draws", type=int, metavar="N", help="write N random completions, numbered in a column 'draw'"
    )
    topics.add_argument(
        "--method", default="lda", choices=["lda", "plsa"], help="the topic model (default lda)"
    )
    for own in (topics, predict):
        own.add_argument("--text", metavar="COL", help="a table's column of texts")
    for own in (cluster, regimes, impute, topics, predict):
        reading = own.add_argument_group("reading files")
        reading.add_argument("--encoding", help="the text encoding (default: detected)")
        reading.add_argument("--sheet", help="the Excel sheet (default: the first with data)")
        reading.add_argument(
            "--decimal", choices=[".", ","], metavar=".|,", help="the decimal mark, where it is ambiguous"
        )
        reading.add_argument(
            "--dates", choices=["dmy", "mdy", "ymd"], help="the order in dates, where it is ambiguous"
        )
        reading.add_argument("--header", metavar="N|A-B|none", help="the header's lines (default: found)")
        for option, purpose in (
            ("--missing", "cells that stand for a blank, such as -999,NA or age=99"),
            ("--not-missing", "cells that look like such codes, but are values"),
        ):
            reading.add_argument(
                option, action="extend", type=_items, default=[], metavar="CODE,...", help=purpose
            )
    segment.add_argument(
        "--box", type=_box, metavar="LEFT,TOP,WIDTH,HEIGHT", help="cut out the object in this box"
    )
    segment.add_argument(
        "--scribbles", metavar="IMAGE", help="cut out by strokes: pure green on the object, pure red off it"
    )

    for own in (segment, predict):
        own.add_argument(
            "--smoothness",
            type=float,
            metavar="S",
            help="how much an image's neighbouring pixels agree (default 1; 0 for none)",
        )
        own.add_argument("--overlay", metavar="FILE", help="write the image with its regions drawn on it")
    for own in (track, predict):
        own.add_argument("--video", metavar="FILE", help="write the video with its boxes drawn on it")
    return top


_INPUTS = {
    "TABLE": "CSV, TSV, gzip, Excel, Parquet, Feather, JSON Lines, Stata, SPSS or .npy; - for standard input",
    "PATH": "a folder of texts, or a table with --text",
    "IMAGE": "PNG, JPEG or TIFF",
    "VIDEO": "a video from a fixed camera",
    "INPUT": "a table, texts, an image or a video, as the model needs",
}


def _counts(text: str) -> int | range | str:
    low, dash, high = text.partition("-")
    if text.lower() == "auto":
        return "auto"
    if not low.isdecimal() or int(low) < 1 or (dash and not (high.isdecimal() and int(high) >= int(low))):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1, a range such as 2-6, or auto")
    return range(int(low), int(high) + 1) if dash else int(low)


def _items(text: str) -> list[str]:
    return text.split(",")


def _from(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least}")
        return int(text)

    return whole_number


def _box(text: str) -> list[int]:
    parts = [part.strip() for part in text.split(",")]
    if len(parts) != 4 or not all(part.isdecimal() for part in parts):
        raise argparse.ArgumentTypeError(f"{text!r} is not four whole numbers, such as 40,30,200,150")
    return list(map(int, parts))
