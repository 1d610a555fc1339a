# yaml-language-server: $schema=../../schemas/sidecar.json
pipeline: orders
checks:
  - not_null: [id, customer]
  - unique: { columns: [id], blocking: true }
