select id, port, state, happened_at from {{ source("till", "sailings") }}
