shop:
  connector: localfiles
  root: data
  entities:
    orders:
      description: One row for each order, exported by the web shop a month at a time.
      read:
        path: orders/*.csv
        # Only new and changed files are parsed, and SQL sees the rows of all.
        sync: { mode: mirror }
        columns:
          order_id: bigint
          customer_id: bigint
          sku: varchar
          quantity: integer
          status: varchar
          ordered_at: timestamp
      checks:
        - expression: quantity > 0
    customers:
      description: Everyone with an account.
    tickets:
      description: The help desk adds a row whenever a ticket changes.

lake:
  connector: localfiles
  root: out/lake
  entities:
    sales_by_day:
      description: Daily sales for the analysts' notebooks.
      write: { strategy: replace, format: parquet }

reports:
  connector: localfiles
  root: out/reports

# Assets that are written in Python, in definitions.py.
py:
  connector: dagster
  entities:
    churn_score:
      read:
        columns: { customer_id: bigint, score: double }

warehouse:
  connector: duckdb
  path: out/warehouse.duckdb
