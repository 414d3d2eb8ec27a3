import os
import subprocess
import sys

from n3c_assets.core.files import whole_file

KILLED_WHILE_WRITING = """
import os, pathlib, sys
from n3c_assets.core.files import whole_file
with whole_file(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    os._exit(9)
"""


def test_a_killed_writers_draft_goes_and_a_living_writers_stays(tmp_path):
    (tmp_path / "work-notes").mkdir()
    with whole_file(tmp_path / "slow") as slow:
        slow.write_text("slow")
        subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, tmp_path / "result"])
        assert [path.read_text() for path in tmp_path.rglob("result")] == ["half"]
        for folder in tmp_path.iterdir():
            os.utime(folder, (0, 0))
        with whole_file(tmp_path / "result") as draft:
            draft.write_text("whole")

    assert sorted(path.name for path in tmp_path.iterdir()) == ["result", "slow", "work-notes"]
    assert (tmp_path / "result").read_text() == "whole"
