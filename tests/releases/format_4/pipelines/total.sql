INSERT INTO {{ sink('lake', 'total', strategy: 'replace', format: 'csv') }}
SELECT sum(visits * rate) AS total
FROM {{ source('py', 'visits') }}, {{ source('py', 'ml/rates') }}
