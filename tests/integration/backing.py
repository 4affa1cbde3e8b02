"""The tables behind BigQuery's views."""

from tests.support.destination import TableName


def backing_tables(bigquery, dataset):
    """Those of the views in a dataset, wherever they are."""
    return [TableName(name, table) for name in (dataset, f"{dataset}_walferry")
            if name in bigquery.databases() for table in bigquery.rest.tables(name, "TABLE")]


def path_of(table):
    return f"/datasets/{table.database}/tables/{table.table}"


def described(bigquery, view):
    return bigquery.rest.table(*bigquery.table_behind(view))


def field_names(bigquery, view):
    """Without walferry's own."""
    return [field["name"] for field in described(bigquery, view)["schema"]["fields"]
            if not field["name"].startswith("_")]


def make_dataset(stand_in, name, **settings):
    """As an administrator, so walferry does not own it."""
    stand_in.rest.call("POST", "/datasets", {"datasetReference": {"datasetId": name}, **settings})
