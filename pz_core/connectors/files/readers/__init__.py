"""Reads files as people save them: every value exactly, or an error that says where.

formats.py picks the reader: delimited.py, json_files.py, parquet.py or workbook.py. Each builds a
query of the files' raw values, and hands it to the loader in `connectors.values` for its types.
"""
