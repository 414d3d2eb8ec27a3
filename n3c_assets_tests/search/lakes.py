"""A small lake dataset, and a mapping of it."""

from n3c_assets.core.lake import Contents, Link
from n3c_assets.search.catalogue import find_recipe

MAPPING = """dataset: clinic
mappings:
  - name: clinic_patient
    doc_type: patient
    type: aggregator
    root: patient
    props: [{name: born}, {name: seen}, {name: alive}, {name: height}, {name: steps}, {name: tags}]
    aggregated_props:
      - {name: visits, path: visit, fn: count}
      - {name: last, path: visit, src: day, fn: max}
    nested_props: [{path: visit, props: [{name: day}]}]
    joining_props: [{index: visit, join_on: _patient_id, props: [{name: days, src: day, fn: list}]}]
  - name: clinic_visit
    doc_type: visit
    type: collector
    category: visit
    props: [{name: day}]
    injecting_props: {patient: {props: [{name: _patient_id, src: id}]}}
"""
FIRST_KEY = 2**62 + 1


def publish_clinic(project, patients=3):
    """Patient number n, from 0, has n visits. Gives the recipe for its indices."""
    numbers = f"FROM range({patients}) t(n)"
    people = f"""SELECT {FIRST_KEY} + n AS patient_id, DATE '1980-05-01' + n::INT AS born,
        TIMESTAMP '2020-01-02 03:04:05' AS seen, n = 0 AS alive, 1.7::FLOAT AS height,
        {2**53} + n AS steps, ['a', NULL] AS tags {numbers}"""
    visits = f"""SELECT 100 * n + m AS visit_id, {FIRST_KEY} + n AS patient_id,
        DATE '2021-01-01' + m::INT AS day {numbers} JOIN range(100) u(m) ON m < n"""
    link = Link(column="patient_id", table="patient", target="patient_id")
    with project.connect() as connection:
        write = project.lake.write_table
        tables = {
            "patient": write(connection, "clinic", people, key=["patient_id"]),
            "visit": write(connection, "clinic", visits, key=["visit_id"], links=[link]),
        }
    project.lake.publish("clinic", Contents(tables=tables))
    project.path("mappings").mkdir(exist_ok=True)
    project.path("mappings/clinic.yaml").write_text(MAPPING)
    return find_recipe(project, "clinic")
