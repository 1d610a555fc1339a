# yaml-language-server: $schema=schemas/connections.json
raw:
  connector: localfiles
  root: data
  entities:
    visits:
      read:
        columns: { visited_at: timestamp, page: varchar, seconds: integer }
        window_column: visited_at

lake:
  connector: localfiles
  root: out
