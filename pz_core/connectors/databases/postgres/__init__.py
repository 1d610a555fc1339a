"""PostgreSQL, through COPY."""
