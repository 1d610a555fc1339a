models:
  - name: travellers
    description: '{{ doc("travellers") }}'
    columns:
      - name: passenger_id
        description: "The till's number: it never changes."
        data_tests: [unique, not_null]
      - name: email
        data_tests: [unique]
      - name: trips
        data_tests:
          - at_most:
              arguments: { most: 0 }
              config: { error_if: "> 10", warn_if: "> 5" }
  - name: stg_bookings
    columns:
      - name: passenger_id
        data_tests:
          - relationships:
              arguments: { to: ref('travellers'), field: passenger_id }
          - relationships:
              arguments: { to: "source('till', 'passengers')", field: id }
      - name: fare_class
        data_tests:
          - accepted_values:
              arguments: { values: [foot, bike, car] }
      - name: amount
        data_tests:
          - at_most:
              arguments: { most: "{{ var('vat_rate') * 40 }}" }
              config: { where: "fare_class = 'foot'" }
  - name: takings
    columns:
      - { name: booked_on, data_type: date, constraints: [{ type: not_null }] }
      - { name: foot_third, data_type: "decimal(12,4)" }
      - { name: bike_third, data_type: "decimal(12,4)" }
      - { name: car_third, data_type: "decimal(12,4)" }
  - name: booking_ledger
    columns:
      - { name: id, data_tests: [unique, not_null] }
  - name: fare_list
    columns:
      - { name: code, data_tests: [not_null] }
    versions:
      - v: 1
      - v: 2

unit_tests:
  - name: free_trips_do_not_count
    model: travellers
    overrides:
      vars: { vat_rate: 1 }
      env_vars: { FERRIES_REGION: north }
    given:
      - input: ref('stg_passengers')
        rows: [{ id: 1, name: Ann }, { id: 2, name: Bo }]
      - input: ref('spending')
        format: sql
        rows: select 1 as passenger_id, 10.00 as spent, 3 as trips
    expect:
      format: csv
      fixture: two_travellers
  - name: all_sailings_are_loaded_at_first
    model: sailing_log
    overrides:
      macros: { is_incremental: false }
    given:
      - input: ref('stg_sailings')
        rows: [{ id: 1, happened_at: 2026-01-01 08:00:00 }]
    expect:
      rows: [{ id: 1 }]
