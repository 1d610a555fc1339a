"""Delta Lake tables, in a folder or in S3."""
