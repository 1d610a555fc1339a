"""A mirror of files with `deletes: ignore`."""

import shutil

import pytest

from support.mirrors import KEEPING, fetched

BY_ID = KEEPING | {"keys": "id"}


def test_with_deletes_ignored_the_rows_of_collected_files_stay(landing):
    landing.read_with(KEEPING, path="t").put(a_csv="id,zip\n1,01234\n").rows()
    assert landing.put(a_csv=None).rows() == [(1, "01234")]
    assert landing.put(b_csv="id,zip\n2,56789\n").rows() == [(1, "01234"), (2, "56789")]
    wider = landing.put(b_csv=None, c_csv="id,zip,more\nx,1,true\n").rows()
    assert wider == [("1", "01234", None), ("2", "56789", None), ("x", "1", True)]
    assert landing.put(a_csv="id,zip\n1,01234\n").rows() == wider


def test_old_values_that_become_text_are_warned_of_once_their_file_is_gone(landing):
    landing.read_with(KEEPING, path="t").put(a_csv="a,b\n3.10,1.50\n").rows()
    assert landing.put(b_csv="a,b\nx,2\n").rows()[0][0] == "3.10"
    assert landing.last.warnings == ()
    landing.put(a_csv=None, c_csv="a,b\ny,z\n").rows()
    assert [warning.code for warning in landing.last.warnings] == ["PZ0332"]


def test_a_file_that_is_only_read_again_does_not_bring_back_its_old_rows(landing):
    landing.read_with(BY_ID, path="t").put(m_csv="id,v\n1,old\n2,old\n").rows()
    landing.put(b_csv="id,v\n1,new\n").rows()
    landing.put(b_csv=None, a_csv="id,v,more\n2,new,5\n")
    assert landing.rows() == [(1, "new", None), (2, "new", 5)]
    assert landing.rows(fresh=True) == [(1, "new", None), (2, "new", 5)]
    shutil.copytree(landing.project.root / "in", landing.project.root / "moved")
    landing.project.connect(root="moved", also={"twin": landing.project.place.connection})
    assert landing.rows(fresh=True) == [(1, "new", None), (2, "new", 5)]


def test_with_keys_too_an_export_that_is_overwritten_adds_up(landing):
    landing.read_with(KEEPING | {"keys": "id", "cursor": "v"}, path="t")
    landing.put(a_csv="id,v\n1,1\n2,1\n2,2\n").rows()
    assert landing.put(a_csv="id,v\n2,3\n3,1\n", b_csv="id,v\n1,0\n").rows() == [
        (1, 1),
        (2, 3),
        (3, 1),
    ]
    assert fetched(landing.last) == (3, 1, 1, 0)


def test_a_file_with_the_same_bytes_is_no_news(landing):
    landing.read_with(BY_ID, path="t").put(a_csv="id,v\n1,old\n").rows()
    landing.put(b_csv="id,v\n1,new\n").rows()
    (landing.project.root / "in/t/a.csv").chmod(0o444)
    assert (landing.put(b_csv=None).rows(), fetched(landing.last)) == ([(1, "new")], (0, 0, 0, 0))
    landing.put(a_csv=None).rows()
    assert landing.put(a_csv="id,v\n1,old\n").rows() == [(1, "new")]


@pytest.mark.parametrize("sync", [KEEPING, BY_ID], ids=str)
def test_a_folder_that_is_renamed_gives_no_row_again(landing, sync):
    landing.read_with(sync, path="t").put(z_csv="id,v\n1,old\n2,z\n").rows()
    held = landing.put(a_csv="id,v\n1,new\n").rows()
    (landing.project.root / "in/t").rename(landing.project.root / "in/u")
    named = landing.read_with(sync, path="u", filename=True).rows()
    assert [row[:2] for row in named] == held
    assert named[-1] == (2, "z", "u/z.csv")


def test_a_file_that_has_changed_during_a_move_is_news(landing):
    landing.read_with(BY_ID, path="t").put(a_csv="id,v\n2,a\n", b_csv="id,v\n1,old\n").rows()
    landing.put(a_csv="id,v\n1,new\n")
    shutil.move(landing.project.root / "in", landing.project.root / "moved")
    landing.project.connect(root="moved", also={"twin": landing.project.place.connection})
    assert landing.rows(fresh=True) == [(1, "new"), (2, "a")]


@pytest.mark.parametrize("first", ["A1", "true", "2026-01-31"])
def test_a_column_that_has_become_text_takes_values_as_they_are_written(landing, first):
    landing.read_with(KEEPING, path="t").put(a_csv=f"v\n{first}\n").rows()
    rows = landing.put(a_csv=None, b_csv="v\n3.10\n4\n").rows()
    assert rows == sorted([(first,), ("3.10",), ("4",)])
    assert landing.rows(fresh=True) == rows


def test_a_key_that_would_be_respelt_is_refused(landing):
    held = landing.read_with(BY_ID, path="t").put(a_csv="id\n1.10\n2\n").rows()
    assert landing.put(b_csv="id\nA7\n").refused().code == "PZ0544"
    assert landing.put(b_csv=None).rows() == held


def test_a_wrong_cursor_is_corrected_by_a_later_file_or_by_a_fresh_run(landing):
    landing.read_with(BY_ID | {"cursor": "at"}, path="t")
    landing.put(a_csv="id,v,at\n1,typo,2999-01-01\n2,typo,2024-01-01\n")
    rows = landing.put(b_csv="id,v,at\n1,right,2020-01-01\n").rows()
    assert [row[1] for row in rows] == ["right", "typo"]
    landing.put(a_csv="id,v,at\n2,right,2020-01-01\n").rows()
    assert "passed over 1 row with an older 'at' than its key has" in landing.last.notices
    assert [row[1] for row in landing.rows(fresh=True)] == ["right", "right"]


def test_an_emptied_folder_can_load_in_full(landing):
    landing.read_with(KEEPING, path="t").put(a_csv="id,v\n1,2\n").rows()
    landing.put(a_csv=None).read_with(KEEPING, path="t", columns={"v": "varchar"})
    assert (landing.rows(), landing.last.warnings[0].code) == ([("2",)], "PZ0312")
