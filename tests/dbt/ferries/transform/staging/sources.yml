sources:
  - name: till
    schema: raw
    config:
      loaded_at_field: changed_at
    tables:
      - name: bookings
        description: One row for each booking, as the till has it now.
        config:
          freshness:
            warn_after: { count: 36500, period: day }
        columns:
          - name: id
            data_tests: [unique, not_null]
      - name: passengers
        identifier: people
      - name: sailings
      - name: weather
        config:
          external_location: "files/{name}/*.parquet"
      - name: tides
        config:
          external_location: "read_csv('files/tides.txt', delim='|', header=true)"
  - name: lookups
    schema: analytics_reference
    tables:
      - name: ports
