-- Orders and revenue for each day and category.
INSERT INTO [
    {{ sink('lake', 'daily_sales') }},
    {{ sink('reports', 'daily_sales', strategy: 'replace', format: 'csv') }}
]
SELECT
    ordered_at::DATE AS day,
    category,
    count(*) AS orders,
    {{ money('sum(revenue)') }} AS revenue
FROM {{ ref('sales') }}
GROUP BY ALL
ORDER BY ALL
