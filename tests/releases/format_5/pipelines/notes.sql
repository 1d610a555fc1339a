INSERT INTO {{ sink('mart', 'notes', strategy: 'replace') }}
SELECT count(*) AS notes, sum(id)::bigint AS ids, sum(strlen(note))::bigint AS letters FROM {{ source('erp', 'notes') }}
