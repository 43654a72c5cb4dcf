import pytest

from mutstore.errors import InputError
from mutstore.formats import lists
from mutstore.formats.lists import read_list


def test_a_list_as_people_save_it(tmp_path):
    (tmp_path / "ids").write_bytes('\ufeff# mine\r\n 007\t\r\n\r\n"a, b"\r\ufeffC'.encode())
    assert read_list(tmp_path / "ids") == {2: "007", 4: "a, b", 5: "C"}


def test_a_list_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(lists, "LONGEST_LIST", 10)
    (tmp_path / "ids").write_text("A\n" * 6)
    with pytest.raises(InputError, match="at most 10 characters"):
        read_list(tmp_path / "ids")
