# yaml-language-server: $schema=schemas/connections.json
erp:
  connector: postgres
  host: ${ERP_HOST}
  port: ${ERP_PORT:-5432}
  database: ${ERP_DATABASE}
  user: ${ERP_USER}
  password: ${ERP_PASSWORD}
  entities:
    public.orders:
      read:
        # Only changes are fetched, and SQL sees the whole table. It needs a primary key.
        sync: { mode: mirror }

warehouse:
  connector: duckdb
  path: out/warehouse.duckdb
