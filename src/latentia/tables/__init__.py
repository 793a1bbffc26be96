"""The one table reader and the one table writer that every command uses."""

from latentia.tables.encoding import decode
from latentia.tables.reader import Table, read_table
from latentia.tables.writer import check_outputs, check_table_suffix, write_table

__all__ = ["Table", "check_outputs", "check_table_suffix", "decode", "read_table", "write_table"]
