pipeline: sales
tags: [finance]
owners: ["team:analytics"]
columns:
  - { name: revenue, description: "Quantity times price, in euros." }
checks:
  # No report is written while an order is counted twice.
  - unique: { columns: [order_id], blocking: true }
  - not_null: [product, revenue]
  - accepted_values: { column: status, values: [shipped, returned], severity: warn }
