import pytest
from support import CLEAN

from latentia.core.errors import InputError
from latentia.core.files import check_outputs
from latentia.tables import table_suffix


def test_outputs_are_checked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(CLEAN)
    (tmp_path / "soft.csv").symlink_to("in.csv")
    (tmp_path / "hard.csv").hardlink_to("in.csv")
    check_outputs(["out.csv", "-"], ["in.csv", "-"])
    for outputs, message in [
        (["soft.csv"], "input"),
        (["hard.csv"], "input"),
        (["out.csv", "./out.csv"], "another output"),
        (["absent/out.csv"], "folder"),
        (["."], "folder"),
    ]:
        with pytest.raises(InputError, match=message):
            check_outputs(outputs, ["in.csv"])
    with pytest.raises(InputError, match=r"\.parquet"):
        table_suffix("out.json")
