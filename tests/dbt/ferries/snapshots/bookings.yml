snapshots:
  - name: booking_history
    relation: ref('stg_bookings')
    config:
      schema: history
      unique_key: [booking_id, passenger_id]
      strategy: check
      check_cols: [amount]
      hard_deletes: invalidate
  - name: fare_class_history
    relation: source('till', 'bookings')
    config:
      unique_key: "id || '-' || passenger_id"
      strategy: check
      check_cols: all
      updated_at: changed_at
      dbt_valid_to_current: "'9999-12-31'::timestamp"
      snapshot_meta_column_names: { dbt_valid_from: began, dbt_valid_to: ended }
