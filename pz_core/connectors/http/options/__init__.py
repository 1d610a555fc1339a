"""What a project may say of an API: its connection, a read and a write."""
