pipeline: customer_value
tags: [crm]
checks:
  - freshness: { column: computed_at, max_age: 1d }
unit_tests:
  - name: a_customer_is_loyal_from_the_threshold_on
    overrides:
      vars: { loyal_from: 100 }
      now: 2026-04-01 05:00:00
    given:
      - input: ref('stg_customers')
        format: csv
        rows: |
          customer_id,email,country
          1,ann@example.com,NL
          2,bob@example.com,NL
          3,cyd@example.com,BE
      - input: ref('sales')
        rows:
          - { order_id: 1, customer_id: 1, revenue: 60 }
          - { order_id: 2, customer_id: 1, revenue: 40 }
          - { order_id: 3, customer_id: 2, revenue: 99.99 }
    expect:
      ordered: true
      rows:
        - { customer_id: 1, orders: 2, segment: loyal, computed_at: 2026-04-01 05:00:00 }
        - { customer_id: 2, orders: 1, segment: occasional, computed_at: 2026-04-01 05:00:00 }
        - { customer_id: 3, orders: 0, segment: occasional, computed_at: 2026-04-01 05:00:00 }
