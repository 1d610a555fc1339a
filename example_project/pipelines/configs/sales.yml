pipeline: sales
tags: [finance]
owners: ["team:analytics"]
columns:
  - { name: revenue, type: "decimal(12,2)", description: "Quantity times price, in euros." }
checks:
  # No report is written while an order is counted twice.
  - unique: { columns: [order_id], blocking: true }
  - not_null: [product, revenue]
  - accepted_values: { column: status, values: [shipped, returned], severity: warn }
  - relationships: { column: customer_id, to: ref('stg_customers') }
unit_tests:
  - name: returns_earn_nothing_and_cancelled_orders_are_left_out
    given:
      - input: source('shop', 'orders')
        rows:
          - { order_id: 1, sku: sencha, quantity: 2, status: shipped }
          - { order_id: 2, sku: sencha, quantity: 1, status: returned }
          - { order_id: 3, sku: sencha, quantity: 5, status: cancelled }
      - input: ref('stg_products')
        rows: [{ sku: sencha, price: 7.25 }]
    expect:
      rows:
        - { order_id: 1, revenue: 14.50 }
        - { order_id: 2, revenue: 0 }
