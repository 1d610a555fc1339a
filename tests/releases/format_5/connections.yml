erp: { connector: postgres, host: 127.0.0.1, port: "${ERP_PORT:-55432}", database: postgres, user: bench }
app:
  connector: sqlite
  path: data/app.db
  entities:
    readings:
      read:
        sync: { mode: mirror, keys: [id], cursor: changed, deletes: ignore }
raw:
  connector: localfiles
  root: data
  entities:
    stock:
      read:
        path: landing/*.csv
        sync: { mode: mirror }
mart: { connector: sqlite, path: written/mart.db }
