"""The synthetic commons' mapping, written directly in PySpark: `spark_commons TABLES OUT`."""

import os
import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as f

from n3c_assets.search.sources.dictionary import edge_table, node_table

_SHARED = "created string, acl string, sysan string, props string"


def main(tables, out):
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = (
        SparkSession.builder.master("local[*]")
        .config("spark.driver.memory", "6g")
        .config("spark.local.dir", f"{out}/spill")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.log.level", "ERROR")
        # The default of 200 is slower on a few cores.
        .config("spark.sql.shuffle.partitions", "16")
        .getOrCreate()
    )

    def read(table, keys):
        return spark.read.csv(f"{tables}/{table}.csv", schema=f"{_SHARED}, {keys}", escape='"')

    def records(label, props, parent=None):
        """A node's props, with its id and its parent's in columns named after their nodes."""
        rows = read(node_table(label), f"{label} string")
        rows = rows.select(label, f.from_json("props", props).alias("p")).select(label, "p.*")
        if not parent:
            return rows
        edges = read(edge_table(label, "belongs_to", parent), f"{label} string, {parent} string")
        return rows.join(edges.select(label, parent), label)

    projects = records("project", "code string, name string", "program")
    projects = projects.join(records("program", "name string").toDF("program", "top"), "program")
    studies = f.broadcast(records("study", "design string", "project").join(projects, "project"))
    own = "project_id string, submitter_id string, age long, sex string"
    subjects = records("subject", own, "study").join(studies, "study").cache()
    visits = records("visit", "day long, bmi double, kind string", "subject").cache()
    samples = records("sample", "volume double, tissue string", "visit")
    samples = samples.join(visits.select("visit", "subject"), "visit").cache()

    stored = "data_format string, file_size long"
    reads = records("read_file", stored, "sample").join(
        samples.select("sample", "subject"), "sample"
    )
    notes = records("note_file", stored, "subject")
    kept = ("data_format", "file_size", "subject")
    files = (
        reads.select(f.col("read_file").alias("file"), f.lit("read_file").alias("node"), *kept)
        .union(notes.select("note_file", f.lit("note_file"), *kept))
        .cache()
    )
    _file_documents(files, subjects).write.json(f"{out}/commons_file")
    races = records("demographic", "race string", "subject").select("subject", "race")
    documents = _subject_documents(subjects, races, visits, samples, files)
    documents.write.json(f"{out}/commons_subject")
    # Waiting for the JVM makes its CPU time count as this process's.
    jvm = spark.sparkContext._gateway.proc
    spark.stop()
    jvm.stdin.close()
    jvm.wait()


def _set(column):
    return f.sort_array(f.collect_set(column))


def _list(column):
    return f.sort_array(f.collect_list(column))


def _resource_path():
    parts = f.split("project_id", "-", 2)
    return f.concat(f.lit("/programs/"), parts[0], f.lit("/projects/"), parts[1])


def _file_documents(files, subjects):
    return (
        files.join(subjects.select("subject", "code", "top"), "subject")
        .groupBy(
            f.col("file").alias("_file_id"),
            "data_format",
            "file_size",
            f.col("node").alias("source_node"),
            f.concat_ws("-", "top", "code").alias("project_id"),
        )
        .agg(
            _set("subject").alias("_subject_id"),
            _set("top").alias("program_name"),
            _set("code").alias("project_code"),
        )
        .withColumn("auth_resource_path", _resource_path())
    )


def _subject_documents(subjects, races, visits, samples, files):
    sample = f.struct(f.col("sample").alias("_sample_id"), "tissue")
    of_visit = samples.groupBy("visit").agg(_list(sample).alias("samples"))
    visit = f.struct(f.col("visit").alias("_visit_id"), "day", "bmi", "samples")
    last = f.max(f.struct("day", "kind"))
    by_visit = (
        visits.join(of_visit, "visit", "left")
        .groupBy("subject")
        .agg(
            last["day"].alias("last_day"),
            last["kind"].alias("last_kind"),
            f.count("*").alias("visit_count"),
            f.min("bmi").alias("bmi_min"),
            f.max("bmi").alias("bmi_max"),
            _list("kind").alias("kinds"),
            _list(visit).alias("visits"),
        )
    )
    by_sample = samples.groupBy("subject").agg(
        f.count("*").alias("sample_count"),
        f.sum("volume").alias("volume"),
        _set("tissue").alias("tissues"),
    )
    by_file = files.groupBy("subject").agg(
        _set("data_format").alias("data_formats"), f.count("*").alias("file_count")
    )
    documents = (
        subjects.where("age >= 18")
        .groupBy("subject", "project_id", "submitter_id", "age", "sex")
        .agg(_set("design").alias("design"), _set("name").alias("project_name"))
    )
    for part in (races, by_visit, by_sample, by_file):
        documents = documents.join(part, "subject", "left")
    return (
        documents.fillna(0, ["visit_count", "sample_count", "file_count"])
        .withColumns({name: f.coalesce(name, f.array()) for name in ("kinds", "tissues")})
        .replace({"f": "Female", "m": "Male"}, subset=["sex"])
        .withColumn("auth_resource_path", _resource_path())
        .withColumnRenamed("subject", "_subject_id")
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
