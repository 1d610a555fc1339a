harbour:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: harbour.duckdb
      schema: analytics
      threads: 1
