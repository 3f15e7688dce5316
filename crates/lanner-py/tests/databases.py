"""Reading COLMAP's database with nothing but SQL."""

import sqlite3
from contextlib import closing

import numpy as np


def query(database, text, *values):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(text, values).fetchall()


def content(database):
    tables = query(database, "SELECT name FROM sqlite_master WHERE type = 'table'")
    return {table: query(database, f"SELECT * FROM {table} ORDER BY 1") for (table,) in tables}


def rows_by_name(database, table, dtype):
    found = query(database, f"SELECT name, cols, data FROM images JOIN {table} USING (image_id)")
    return {name: np.frombuffer(data, dtype).reshape(-1, columns) for name, columns, data in found}


def by_pair(database, table, columns):
    names = dict(query(database, "SELECT image_id, name FROM images"))
    found = query(database, f"SELECT pair_id, {columns} FROM {table}")
    return {tuple(names[one] for one in divmod(pair, 2**31 - 1)): rest for pair, *rest in found}


def tried(database):
    return {tuple(sorted(pair)) for pair in by_pair(database, "two_view_geometries", "rows")}


def indices(data):
    return np.frombuffer(data, np.uint32).reshape(-1, 2)
