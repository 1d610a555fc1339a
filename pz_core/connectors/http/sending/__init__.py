"""Gets requests answered, for reads and writes alike. Start with client.py."""
