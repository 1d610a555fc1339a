name: ferries
version: "2.1"
profile: harbour
model-paths: [transform]
seed-paths: [reference]

vars:
  vat_rate: 0.2
  first_season: 2026-01-01
  fare_classes: [foot, bike, car]
  operator: "O''Neill Lines"
  show_crew: no
  bookings_table: "{{ ref('stg_bookings') }}"
  ferries:
    vat_rate: 0.25

models:
  ferries:
    +tags: ferries
    staging:
      +schema: staging
      +materialized: view
    steps:
      +materialized: ephemeral
    marts:
      +materialized: table
      +tags: [published]
      retired:
        +enabled: false

seeds:
  ferries:
    +schema: reference
    fares:
      +column_types: { price: "decimal(8,2)", code: varchar }
    ports:
      +delimiter: ";"

data_tests:
  ferries:
    advice:
      +severity: warn
