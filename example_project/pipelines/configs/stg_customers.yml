pipeline: stg_customers
tags: [crm]
columns:
  - { name: name, redact: true }
  - { name: email, description: Where the newsletter goes., redact: true }
checks:
  - unique: [customer_id]
