"""The one table reader and the one table writer that every command uses."""

from latentia.tables.encoding import decode
from latentia.tables.reader import Table, read_table
from latentia.tables.writer import table_suffix, write_table

__all__ = ["Table", "decode", "read_table", "table_suffix", "write_table"]
