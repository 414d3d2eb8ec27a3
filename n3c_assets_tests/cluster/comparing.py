from collections import Counter


def contents(project, prefixes, ignored=()):
    """Every row of the datasets with these prefixes, by dataset and table, in no order."""
    lake = project.lake
    datasets = lake.currents(name for prefix in prefixes for name in lake.names(prefix))
    columns = f"COLUMNS(lambda name: name NOT IN {['', *ignored]})"
    with project.connect() as connection:

        def rows(table):
            query = f"SELECT t::VARCHAR FROM (SELECT {columns} FROM {lake.scan(table)}) AS t"
            return Counter(connection.execute(query).fetchall())

        return {
            (dataset.name, name): rows(table)
            for dataset in datasets.values()
            for name, table in dataset.tables.items()
        }


def is_only_names_and_settings(call, project):
    """Workers on this machine could open the project's folder, so no call may name it."""
    return len(call) < 200_000 and bytes(project.home) not in call
