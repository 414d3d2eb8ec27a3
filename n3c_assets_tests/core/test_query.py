import json

import pytest

from n3c_assets.core.errors import InputError
from n3c_assets.core.lake import Contents
from n3c_assets.core.query import run_query


@pytest.fixture
def published(project, connection):
    query = "SELECT 9007199254740993 AS id, '=1+1' AS text, DATE '2020-03-01' AS day"
    table = project.lake.write_table(connection, "entrez", query)
    project.lake.publish("entrez", Contents(tables={"things": table}))
    return project


@pytest.mark.parametrize(
    "query",
    [
        "COPY entrez.things TO '{home}/copy.csv'",
        "SELECT 1; DROP VIEW entrez.things",
        "FROM read_text('{home}/n3c.toml')",
        "FROM entrez.nothing",
    ],
)
def test_only_reading_published_tables_is_possible(published, query):
    with pytest.raises(InputError), run_query(published, query.format(home=published.home)):
        pass


def test_an_unpublished_table_gets_no_hint_at_the_engines_own(project):
    with (
        pytest.raises(InputError, match="SHOW ALL") as raised,
        run_query(project, "FROM lds.person"),
    ):
        pass
    assert "Did you mean" not in str(raised.value)


def test_formats_keep_keys_whole_and_text_text(published, n3c):
    def output(kind):
        return n3c("-C", published.home, "sql", "FROM entrez.things", "--format", kind).stdout

    assert json.loads(output("json")) == [{"id": 2**53 + 1, "text": "=1+1", "day": "2020-03-01"}]
    assert output("csv") == "id,text,day\n9007199254740993,'=1+1,2020-03-01\n"


def test_a_long_result_with_sums_beyond_64_bits_is_whole(project, n3c):
    query = "SELECT range + (1::HUGEINT << 70) AS n, '@a'::ENUM('@a') AS text FROM range(5000)"
    numbers = range(2**70, 2**70 + 5000)

    def output(kind):
        return n3c("-C", project.home, "sql", query, "--format", kind).stdout

    assert json.loads(output("json")) == [{"n": n, "text": "@a"} for n in numbers]
    assert output("csv").splitlines() == ["n,text", *(f"{n},'@a" for n in numbers)]
