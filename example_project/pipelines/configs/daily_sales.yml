pipeline: daily_sales
tags: [finance]
checks:
  - row_count: { min: 1 }
  - custom_sql:
      name: adds_up
      sql: |
        SELECT sum(revenue) AS reported
        FROM {{ this }}
        HAVING reported <> (SELECT sum(revenue) FROM {{ ref('sales') }})
