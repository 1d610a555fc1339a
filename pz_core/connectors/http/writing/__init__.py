"""From a relation to requests. Start with write.py."""
