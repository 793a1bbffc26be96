"""One of a block's columns: where it comes from, and the part that it plays."""

from dataclasses import dataclass

from latentia.core.archive import Document
from latentia.core.levels import Level
from latentia.core.section import Section
from latentia.families.columns import Role, Scale

DIFFERENCES, RETURNS = CHANGES = ("differences", "returns")
MOST_LAGS = 400


@dataclass(frozen=True)
class Field:
    name: str
    place: int  # Among the input's columns.
    role: Role
    family: str | None = None  # Of a modelled column.
    reason: str = ""  # For that family.
    levels: tuple[Level, ...] | None = None
    scale: Scale | None = None  # On which a block holds it.
    point: float | None = None  # Which a column of that role marks.
    change: str | None = None  # One of CHANGES, if a block holds that in place of the value.
    lag: int = 0  # How many steps earlier its cells are from.

    @property
    def is_own(self) -> bool:
        """Whether its cells are the row's own, as opposed to a marker or an earlier row's."""
        return self.role != Role.POINT and not self.lag

    @property
    def label(self) -> str:
        """What the block's cells are called."""
        name = {DIFFERENCES: "change in ", RETURNS: "log return of "}.get(self.change or "", "") + self.name
        return f"{name}[t-{self.lag}]" if self.lag else name

    def saved(self) -> Document:
        saved: Document = {
            "name": self.name,
            "position": self.place,
            "role": self.role.value,
            "family": self.family,
            "reason": self.reason,
            "levels": self.levels,
            "scale": None if self.scale is None else self.scale._asdict(),
            "point": self.point,
        }
        return saved | {"change": self.change, "lag": self.lag} if self.change or self.lag else saved

    @classmethod
    def restored(cls, saved: Section, n_columns: int) -> "Field":
        levels = saved.optional("levels", list)
        if levels is not None and not (levels and all(isinstance(level, Level) for level in levels)):
            raise saved.refusal("levels", "be strings or numbers")
        role = Role(saved.choice("role", list(Role)))
        return cls(
            saved.get("name", str),
            saved.whole("position", below=n_columns),
            role,
            saved.optional("family", str),
            saved.get("reason", str),
            None if levels is None else tuple(levels),
            Scale.restored(saved.section("scale")) if saved.has("scale") else None,
            saved.number("point") if role == Role.POINT else None,
            saved.choice("change", CHANGES) if saved.holds("change") else None,
            saved.whole("lag", below=MOST_LAGS + 1) if saved.holds("lag") else 0,
        )
