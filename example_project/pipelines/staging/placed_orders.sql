-- Orders that were not cancelled. Ephemeral: it is inlined into whatever refs it.
SELECT *
FROM {{ source('shop', 'orders') }}
WHERE status <> 'cancelled'
