pipeline: ticket_changes
unit_tests:
  - name: only_changes_since_the_last_run_are_loaded
    overrides: { watermark: 2026-03-02 09:00:00 }
    given:
      - input: source('shop', 'tickets')
        rows:
          - { ticket_id: 1, updated_at: 2026-03-02 09:00:00 }
          - { ticket_id: 2, updated_at: 2026-03-02 09:00:01 }
    expect:
      rows: [{ ticket_id: 2 }]
