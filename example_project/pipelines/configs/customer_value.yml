pipeline: customer_value
tags: [crm]
checks:
  - freshness: { column: computed_at, max_age: 1d }
