-- Tickets that changed since the last run. The merge keeps the newest state of each.
INSERT INTO {{ sink('warehouse', 'tickets', strategy: 'merge', keys: ['ticket_id']) }}
SELECT *
FROM {{ source('shop', 'tickets') }}
WHERE updated_at > {{ watermark('shop', 'tickets') }}
