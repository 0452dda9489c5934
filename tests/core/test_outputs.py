import pytest

from sceneadapt.core.outputs import staged, write_csv
from sceneadapt.data.tables import read_table


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    target = tmp_path / "result.csv"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), staged(target) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_text() == "old"


def test_formulas_stay_text_and_read_back_as_they_were(tmp_path):
    write_csv(tmp_path / "t.csv", [("name", "value"), ("=1+1", -2.5), ("@x", 1)])
    assert (tmp_path / "t.csv").read_text() == "name,value\n'=1+1,-2.5\n'@x,1\n"
    assert [row["name"] for row in read_table(tmp_path / "t.csv", ["name"])] == ["=1+1", "@x"]
