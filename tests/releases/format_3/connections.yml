raw:
  connector: localfiles
  root: data
  entities:
    prices:
      read:
        path: landing/*.csv
        sync: { mode: mirror, keys: [id], deletes: ignore }
mart: { connector: sqlite, path: written/mart.db }
