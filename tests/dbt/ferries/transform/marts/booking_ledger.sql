{{ config(materialized='incremental', unique_key='id', incremental_strategy='merge') }}

with bookings as (select * from {{ source('till', 'bookings') }})

select id, pence, changed_at as seen_at
from bookings
{% if is_incremental() %}
where changed_at >= (select max(seen_at) from {{ this }}) - interval '{{ var('late_hours', 1) }} hours'
{% endif %}
