"""The parts of the language that Tube's cases leave out, and mistakes in mappings."""

import json
import random
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from n3c_assets.core.errors import InputError
from n3c_assets.search.language.parser import parse_mapping
from n3c_assets.search.sources.dictionary import edge_table

from .helpers import build, gen3_recipe

_HEAD = "mappings:\n- {name: subjects, doc_type: subject, type: aggregator, root: subject, "


def test_numbers_keep_their_digits(subjects):
    assert subjects("props: [{name: weight}]").column("weight")["s1"] == 74.26106344364219


def test_an_entry_without_a_path_only_groups_others(subjects):
    inner = "[{name: checks, path: visits, props: [{name: day}]}, {path: demographics}]"
    built = subjects(f"nested_props: [{{name: group, nested_props: {inner}}}]")
    assert "group" not in built.properties
    assert built.column("checks")["s2"] == [{"_visit_id": "v4"}]
    assert built.column("demographics")["s2"] == [{"_demographic_id": "d2"}]


def test_nesting_goes_to_any_depth_and_each_level_can_aggregate(subjects):
    built = subjects("""nested_props:
      - path: visits
        aggregated_props: [{name: volume, path: samples, fn: sum}]
        nested_props:
          - path: samples
            nested_props: [{path: scan_files, props: [{name: file_size}]}]""")
    first, second, third = built.column("visits")["s1"]
    assert [visit.get("volume") for visit in (first, second, third)] == [3.5, 5.5, None]
    scan = {"_scan_file_id": "f1", "file_size": 5_000_000_001}
    assert second["samples"] == [{"_sample_id": "m1", "scan_files": [scan]}, {"_sample_id": "m3"}]
    assert "visits.samples.scan_files" in built.arrays


def test_a_flattened_prop_with_fn_aggregates(subjects):
    built = subjects("flatten_props: [{path: visits, props: [{name: day, fn: max}]}]")
    assert built.column("day") == {"s1": 10, "s2": None, "s3": None, "s4": None}


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ("{prop: sex, op: in, value: [f, \"'m'\"]}", ["s1", "s2"]),
        ("{prop: age, op: '<', value: 31}", ["s1", "s4"]),
        ("{prop: age, op: is, value: null}", ["s3"]),
        ('{prop: note, op: like, value: "it\'s%"}', ["s1"]),
        ("{prop: note, op: '=', value: \"x' OR '1'='1\"}", []),
        ("{prop: tags, op: contains, value: t2}", ["s1"]),
        ("{prop: consented, op: '=', value: false}", ["s2"]),
    ],
)
def test_filters(subjects, rule, kept):
    props = ", ".join(f"{{name: {name}}}" for name in ("sex", "age", "note", "tags", "consented"))
    assert list(subjects(f"{{props: [{props}], filter: {rule}}}").column("sex")) == kept


def test_user_yaml_beside_the_mapping_overrides_resource_paths(subjects, tmp_path):
    (tmp_path / "user.yaml").write_text("""
      users:
        nobody: {projects: null}
        someone:
          <<: {projects: [{auth_id: p1, resource: /lost}, {auth_id: p-2, resource: /it's}]}
      authz: {user_project_to_resource: {p1: /open}}""")
    paths = subjects("props: [{name: auth_resource_path, src: note}]").column("auth_resource_path")
    assert paths == {"s1": "/open", "s2": "/open", "s3": "/open", "s4": "/it's"}


def test_a_project_id_from_parents_gives_one_path_for_each(subjects):
    paths = subjects("parent_props: [{path: 'studies[project_id]'}]").column("auth_resource_path")
    assert paths["s1"] == ["/programs/prog/projects/p-2", "/programs/prog/projects/p1"]
    assert paths["s3"] == []


def test_a_collector_climbs_a_cycle_of_links(gen3, build_text, tmp_path):
    data = shutil.copytree(gen3 / "corner-cases", tmp_path / "data", copy_function=shutil.copyfile)
    (data / "tables").chmod(0o700)
    schema = json.loads((data / "schema.json").read_text())
    link = {"name": "origins", "backref": "splits", "label": "split_from", "target_type": "sample"}
    schema["sample.yaml"]["links"].append(link | {"multiplicity": "many_to_many"})
    (data / "schema.json").write_text(json.dumps(schema))
    edges = data / "tables" / f"{edge_table('sample', 'split_from', 'sample')}.csv"
    edges.write_text(",,,,m4,m3\n,,,,m3,m4\n")
    indices, _ = build_text(
        "mappings: [{name: files, doc_type: file, type: collector, "
        "injecting_props: {sample: {props: [{name: tissue}]}}}]",
        data,
    )
    assert indices["files"].column("tissue", "_file_id")["f2"] == ["hair", "skin"]


def test_mistakes_are_reported_together_before_any_table_is_read(gen3, n3c, tmp_path):
    (tmp_path / "m.yaml").write_text("""mappings:
      - name: subjects
        doc_type: subject
        type: aggregator
        root: subject
        agregated_props: []
        aggregated_props:
          - {name: a, path: vists, fn: count}
          - {name: b, path: visits, fn: maxx}
        joining_props: [{index: visitt, join_on: _subject_id}]
      - {name: visits, doc_type: visit, type: aggregator, root: vizit}
    """)
    inputs = ["--dictionary", gen3 / "corner-cases" / "schema.json", "--source", tmp_path]
    done = n3c("index", "build", tmp_path / "m.yaml", *inputs, "--out", tmp_path / "out", status=2)
    expected = {6: "aggregated_props", 8: "visits", 9: "max", 10: "visit", 11: "visit"}
    for text, (line, name) in zip(done.stderr.splitlines()[1:-1], expected.items(), strict=True):
        assert f"m.yaml line {line}:" in text
        assert f"did you mean {name}?" in text
    assert not (tmp_path / "out").exists()


def test_a_prop_that_the_dictionary_lacks_is_a_warning(build_text):
    flatten = "flatten_props: [{path: visits, sorted_by: dya, props: [{name: kind}]}]"
    indices, warnings = build_text(f"{_HEAD}props: [{{name: agee}}],\n  {flatten}}}")
    assert "agee" not in indices["subjects"].properties
    assert "line 2: agee is not a prop of subject (did you mean age?)" in warnings[0]
    assert "line 3: dya is not a prop of visit (did you mean day?)" in warnings[1]


def test_a_repeated_key_is_a_warning(build_text):
    _, [warning] = build_text(_HEAD + "props: [{name: age}], props: [{name: sex}]}")
    assert "line 2: props stands twice" in warning


_DOUBLING = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no `mappings` list"),
        ("mappings:\n\t- name: x", "line 2 is not valid YAML"),
        ("[" * 100_000, "nests deeper|nesting depth"),
        ("mappings: &m [*m]", "nests deeper"),
        (_DOUBLING, "more than 5,000 values"),
        ("#" * 4_000_001, "larger than 4 MB"),
        (_HEAD.replace("name: subjects", "name: ../x") + "}", "cannot name an index"),
        (_HEAD + "props: [{name: age}, {name: Age, src: sex}]}", "differ only in case"),
        (_HEAD + 'filter: {prop: a, op: "=", value: "\\0"}}', "line 2 .* holds a NUL"),
        (_HEAD + "filter: {prop: _subject_id, op: like, value: 's\\'}}", "lone backslash"),
    ],
    ids=range(10),
)
def test_an_unusable_file_is_refused(build_text, monkeypatch, text, cause):
    monkeypatch.setattr("n3c_assets.search.language.tree._MOST_VALUES", 5_000)
    with pytest.raises(InputError, match=cause):
        build_text(text)


@settings(max_examples=150)
@given(st.text(alphabet="ab.,:[] _-", max_size=20), st.sampled_from(["parent", "nested"]))
def test_any_path_is_read_or_reported(path, kind):
    mapping = parse_mapping(f"{_HEAD}{kind}_props: [{{path: {json.dumps(path)}}}]}}", "m.yaml")
    shape = mapping.indices[0].shape
    assert shape.parents or shape.nested or any(f.severity == "error" for f in mapping.findings)


def test_a_damaged_mapping_gives_documents_or_a_clear_error(project, commons, tmp_path):
    chance, original = random.Random(6), (commons / "etlMapping.yaml").read_text()
    words = [*original.replace(",", " ").replace("}", " ").split(), "[]", "{}", "null", "''"]
    outcomes = set()
    for _ in range(60):
        start = chance.randrange(len(original))
        damaged = original[start:].replace(chance.choice(words), chance.choice(words), 1)
        (commons / "etlMapping.yaml").write_text(original[:start] + damaged)
        if damaged != original[start:]:
            try:
                outcomes.add(bool(build(project, gen3_recipe(commons), tmp_path / "out")[0]))
            except InputError:
                outcomes.add(False)
    assert outcomes == {True, False}
