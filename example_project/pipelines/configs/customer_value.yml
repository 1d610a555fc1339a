pipeline: customer_value
group: marts
tags: [crm]
checks:
  - freshness: { column: computed_at, max_age: 1d }
