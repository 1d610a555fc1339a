"""The places that keep files, each with the connector that a project names for it.

To add one, implement `Store` from files/store.py, return it from a subclass of `FileConnector`, and
list that class in connectors/registry.py. local.py shows both in one file. A cloud's buckets need
less: only an `ObjectClient`, from objects/client.py.
"""
