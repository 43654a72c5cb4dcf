import pytest

from mutstore.formats.lineages import read_lineages

FILES = {"a.csv": "lineage,parent\nB,A\n", "a.json": '{"B": {"parents": ["A"]}}\n', "a.yaml": "B:\n  parents: [A]\n"}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("before", "after"), [("```text\n", "```\n"), ("", "```"), ("", "\x1a")])
def test_a_code_fence_and_ctrl_z_are_no_lineages(tmp_path, name, before, after):
    (tmp_path / name).write_text(before + FILES[name] + after)
    assert read_lineages(tmp_path / name)[0].parents == {"B": ["A"]}
