"""The commands for images and video, and their part of predict."""

import sys
from argparse import Namespace
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from latentia import vision
from latentia.cli.outcome import Outcome, basic_facts
from latentia.core.errors import InputError, plural
from latentia.estimators.summary import Findings, TextTable

_CHANNELS = {1: ["grey"], 2: ["grey", "alpha"], 3: ["red", "green", "blue"]}
_MOST_TRACKS = 20


def segment(arguments: Namespace, fitted: Any = None) -> Outcome:
    from latentia.vision.images import check_label_path, check_picture_path

    given = {name: getattr(arguments, name, None) for name in ("smoothness", "box", "scribbles")}
    options: dict[str, Any] = {"smoothness": fitted.smoothness_ if fitted else 1.0}
    options |= {name: value for name, value in given.items() if value is not None}
    if (options.get("box") or options.get("scribbles")) and arguments.model:
        raise InputError(
            "A cut-out belongs to its own image, so there is no model to save. Leave out --model"
        )
    for path, check in ((arguments.output, check_label_path), (arguments.overlay, check_picture_path)):
        if path:
            check(path)
    found = vision.segmentation_of(
        arguments.input, fitted or arguments.k, **options, random_state=arguments.seed, n_jobs=arguments.jobs
    )
    found.mixtures[0].smoothness_ = options["smoothness"]  # Saved, so that predict does likewise.
    if arguments.overlay:
        vision.write_overlay(found.image, found.labels, arguments.overlay)
    (height, width), channels = found.labels.shape, _CHANNELS[found.colours.shape[1]]
    names = ["background", "foreground"] if found.is_mask else map(str, range(len(found.shares)))
    rows = [
        [name, f"{share:.1%}", *(f"{level:.4g}" for level in colour)]
        for name, share, colour in zip(names, found.shares, found.colours, strict=True)
    ]
    table = TextTable("Each region's share and mean colour", ["region", "share", *channels], rows)
    findings = Findings(
        f"Image: {plural(len(rows), 'region')}", [f"{width} x {height} pixels."], [table], found.notes
    )
    facts = basic_facts(
        width * height, len(rows), found.log_likelihood, found.converged, dict.fromkeys(channels, "gaussian")
    )

    def pictures() -> list[tuple[str, np.ndarray]]:
        return [
            (
                "The image, with each region tinted in its own colour.",
                vision.overlay(found.image, found.labels),
            )
        ]

    write = partial(vision.write_mask if found.is_mask else vision.write_labels, found.labels)
    return Outcome(
        findings,
        facts | {"shares": found.shares, "colours": found.colours},
        found.mixtures[0],
        write,
        pictures=pictures,
    )


def track(arguments: Namespace, fitted: "vision.BackgroundModel | None" = None) -> Outcome:
    if arguments.output and not arguments.output.lower().endswith(".csv"):
        raise InputError(
            f"The boxes go to a .csv file, not {arguments.output}. For the annotated video, use --video"
        )
    model = fitted or vision.BackgroundModel(n_jobs=arguments.jobs)
    found = vision.track_video(
        arguments.input, arguments.output, arguments.video, model=model, verbose=sys.stderr.isatty()
    )
    longest = sorted(
        sorted(found.tracks, key=lambda own: -own.n_frames)[:_MOST_TRACKS], key=lambda own: own.id
    )
    rows = [
        [
            str(own.id),
            f"{own.first_frame} to {own.last_frame}",
            *(f"{x:.0f}, {y:.0f}" for x, y in (own.start, own.end)),
            f"{own.distance:,.0f}",
        ]
        for own in longest
    ]
    title = "Tracks" if len(longest) == len(found.tracks) else f"The {len(longest)} longest tracks"
    tables = [TextTable(title, ["id", "frames", "from", "to", "pixels travelled"], rows)] if rows else []
    size = f"{plural(found.n_frames, 'frame')} of {found.width} x {found.height} at {found.fps:.3g} fps."
    # An online model has no final likelihood, and nothing to converge to.
    facts = basic_facts(found.n_frames, model.n_components, None, None, {"pixels": "gaussian"}) | {
        "tracks": list(map(asdict, found.tracks))
    }
    pictures = [("The background that was learned: the scene without what moves.", found.background)]
    return Outcome(
        Findings(f"Video: {plural(len(found.tracks), 'track')}", [size], tables),
        facts,
        model,
        pictures=lambda: pictures,
    )
