import pytest

from latentia.tables import read_table


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(str(path), **options)

    return read


@pytest.fixture
def column(read):
    """Read the cells as the column x, beside another."""

    def column(cells, separator=",", **options):
        rows = [f'"{cell}"{separator}row{index}' for index, cell in enumerate(cells)]
        return read("\n".join([f"x{separator}key", *rows]), **options)

    return column
