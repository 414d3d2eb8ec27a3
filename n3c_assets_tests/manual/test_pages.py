import re
import tomllib

import pytest

from n3c_assets.core.project import all_sections
from n3c_assets_tests.cli.calling import printed_by
from n3c_assets_tests.manual.pages import PAGES, ROOT, commands_in, examples, without_project
from n3c_assets_tests.manual.reference import PAGE, commands, reference

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def test_the_reference_shows_todays_commands_settings_and_graph():
    assert PAGE.read_text(encoding="utf-8") == reference(), "Run `make docs`, and read the diff."


@every_page
def test_commands_and_their_options_exist(page):
    known = {words[1:]: command for words, command in commands().items()}
    for arguments in map(without_project, commands_in(page)):
        command = next(filter(None, (known.get(tuple(arguments[:n])) for n in (3, 2, 1))), None)
        assert command, arguments
        options = {name for p in command.params for name in (*p.opts, *p.secondary_opts)}
        used = {word.partition("=")[0] for word in arguments if re.match(r"--[a-z]", word)}
        assert used <= options | {"--help"}, arguments


@every_page
def test_settings_are_valid(page):
    sections = {section.table: section for section in all_sections()}
    for document in map(tomllib.loads, examples(page, "toml")):
        assert set(document) <= set(sections)
        for table in document:
            sections[table].load(document)


@every_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))

    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_onboarding_page_works_as_written(tmp_path, monkeypatch, capsys):
    page = ROOT / "docs" / "onboarding.md"
    monkeypatch.chdir(tmp_path)

    printed = [printed_by(*arguments) for arguments in commands_in(page)]
    [program] = examples(page, "python")
    exec(program, {})

    assert any(output.split()[-1:] == ["200"] for output in printed)
    assert capsys.readouterr().out == "passed\n"
