import csv

import pyarrow.parquet as pq

from n3c_assets.core.query import run_query


def sql(project, query):
    with run_query(project, query) as found:
        return found.fetchall()


def rows(folder, name="main"):
    return pq.read_table(folder / f"{name}.parquet").to_pylist()


def write_csv(path, table, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(table)
    return path


def read_csv(path, **dialect):
    with path.open(newline="", encoding="utf-8") as file:
        return [row for row in csv.reader(file, **dialect) if row]
