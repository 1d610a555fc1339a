-- Orders and revenue for each day and category.
INSERT INTO [
    {{ sink('lake', 'sales_by_day') }},
    {{ sink('reports', 'finance_report', strategy: 'replace', format: 'csv') }}
]
SELECT
    ordered_at::DATE AS day,
    category,
    count(*) AS orders,
    {{ money('sum(revenue)') }} AS revenue
FROM {{ ref('sales') }}
GROUP BY ALL
ORDER BY ALL
