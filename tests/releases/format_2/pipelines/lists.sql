SELECT list(amount ORDER BY amount) AS amounts FROM {{ source('raw', 'orders') }}
