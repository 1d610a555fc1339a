pipeline: orders
checks:
  - not_null: [id, customer]
  - unique: { columns: [id], blocking: true }
