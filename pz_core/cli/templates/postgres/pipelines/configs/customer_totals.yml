# yaml-language-server: $schema=../../schemas/sidecar.json
pipeline: customer_totals
checks:
  # An empty result would delete every row.
  - row_count: { min: 1 }
    blocking: true
