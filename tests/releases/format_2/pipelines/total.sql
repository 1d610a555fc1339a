INSERT INTO {{ sink('lake', 'total', format: 'csv', strategy: 'replace') }}
SELECT list_sum(amounts)::INTEGER AS total FROM {{ ref('lists') }}
