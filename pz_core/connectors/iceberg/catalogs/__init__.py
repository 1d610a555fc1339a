"""Where tables are found by name, and where their commits are decided."""
