"""One self-contained HTML page about a fit."""

from latentia.report.page import Picture, write_report
from latentia.report.pictures import pictures_for

__all__ = ["Picture", "pictures_for", "write_report"]
