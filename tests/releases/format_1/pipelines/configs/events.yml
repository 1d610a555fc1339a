pipeline: events
checks:
  - unique: [id]
