# yaml-language-server: $schema=../../schemas/sidecar.json
pipeline: daily_visits
partitions: { every: day, start: 2026-01-01, timezone: UTC }
checks:
  - unique: [day, page]
