"""Reads and writes tables. The steps are shared, and each database has a folder of its own.

A database supplies three classes:

- a `Transport` (transport.py): its connection, through which statements and rows go;
- a `Dialect` (dialect/): the SQL that it speaks;
- a connector, from `ServerDatabase` (server.py) or `EmbeddedDatabase` (embedded.py), whose
  `connect` opens the transport and gives it to the dialect.

The abstract methods of the first two are all that is required. To follow a read or a write, start
at connector.py.
"""
