pipeline: stg_products
materialization: view
checks:
  - unique: [sku]
