"""Any database that has an ADBC driver, as one more transport under connectors/databases/.

A driver is not trusted with a value. A write sends its rows to a loading table, reads them back,
and only then moves them into the destination (loading.py).

The SQL depends on what the driver says of itself. Postgres and SQLite get that of their own
connectors (postgres.py, sqlite.py). Every other database gets standard.py, which looks up the few
differences in vendors.py.
"""
