"""Reads files as people save them: every value exactly, or an error that says where."""
