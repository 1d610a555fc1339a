"""Reading and writing tables, shared by every connector to a database."""
