pipeline: products
materialization: view
group: staging
checks:
  - unique: [sku]
