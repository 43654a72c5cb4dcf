import os
from pathlib import Path

import openpyxl
import pytest

from mutstore.errors import InputError
from mutstore.formats import lists
from mutstore.formats.lists import read_list


def test_a_list_as_people_save_it(tmp_path):
    (tmp_path / "ids").write_bytes('\ufeff# mine\r\n 007\t\r\n\r\n"a, b"\r\ufeffC'.encode())
    assert read_list(tmp_path / "ids") == {2: "007", 4: "a, b", 5: "C"}


def test_a_code_fence_and_ctrl_z_are_no_items(tmp_path):
    (tmp_path / "ids").write_text("```text\nA\n```\nB\x1a")
    assert read_list(tmp_path / "ids") == {2: "A", 4: "B"}


def test_a_pipe_loses_nothing():
    out, into = os.pipe()
    os.write(into, b"A\nB\n")
    os.close(into)
    with open(out):
        assert read_list(Path(f"/dev/fd/{out}")) == {1: "A", 2: "B"}


def test_a_workbook_of_one_worksheet(tmp_path):
    book = openpyxl.Workbook()
    book.active["B2"], book.active["B4"] = "007", 12
    book.save(tmp_path / "ids")
    assert read_list(tmp_path / "ids") == {2: "007", 4: "12"}
    book.create_sheet().append(["C"])
    book.save(tmp_path / "ids")
    with pytest.raises(InputError, match="the workbook has 2 worksheets"):
        read_list(tmp_path / "ids")


def test_a_list_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(lists, "LONGEST_LIST", 10)
    (tmp_path / "ids").write_text("A\n" * 6)
    with pytest.raises(InputError, match="at most 10 characters"):
        read_list(tmp_path / "ids")
