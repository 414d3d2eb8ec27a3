import re
import tomllib

import pytest

from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project, all_sections


def test_the_commented_settings_are_the_defaults(project):
    text = project.path("n3c.toml").read_text()
    document = tomllib.loads(re.sub(r'^# (?!\w+ = ""$)', "", text, flags=re.MULTILINE))

    for section in all_sections():
        assert section.load(document) == section.load({})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[compute]\nthread = 2", "did you mean threads"),
        ("[compte]", "did you mean compute"),
        ("[compute]\nthreads = -1", "compute.threads"),
        ("[compute", "not UTF-8 TOML"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, cause):
    (tmp_path / "n3c.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        Project.open(tmp_path)


def test_variables_override_a_file_that_notepad_saved(tmp_path, monkeypatch):
    (tmp_path / "n3c.toml").write_bytes(b'\xef\xbb\xbf[compute]\r\nmemory_limit = "1GB"\r\n')
    monkeypatch.setenv("N3C_COMPUTE__THREADS", "3")

    compute = Project.open(tmp_path).compute
    assert (compute.memory_limit, compute.cores) == (10**9, 3)


def test_a_secret_comes_from_a_variable_or_a_file(project, monkeypatch):
    assert project.secret("token") is None
    project.store_secret("token", "from the folder")
    assert project.secret("token").get_secret_value() == "from the folder"
    monkeypatch.setenv("N3C_TOKEN", "from the variable")
    assert project.secret("token").get_secret_value() == "from the variable"
