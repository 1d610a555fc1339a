"""Reading and writing files, shared by every connector that keeps rows in files."""
