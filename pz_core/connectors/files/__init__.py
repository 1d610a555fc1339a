"""Reading and writing files, shared by every connector that keeps rows in files.

Start with connector.py. A read selects files (selection.py) and hands them to `readers`. A write
drafts files and then publishes them (writers/publish.py).
"""
