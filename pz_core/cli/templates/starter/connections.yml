# yaml-language-server: $schema=schemas/connections.json
raw:
  connector: localfiles
  root: data
  entities:
    orders:
      read:
        path: orders.csv
        columns: { id: bigint, customer: varchar, amount: "decimal(10,2)", ordered_on: date }

lake:
  connector: localfiles
  root: out
