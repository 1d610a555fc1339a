"""With the store on: uses a stored result in the place of an action, or keeps what it gives."""
