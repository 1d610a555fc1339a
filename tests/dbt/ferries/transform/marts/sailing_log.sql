{{ config(materialized='incremental') }}

select * from {{ ref('stg_sailings') }}
{% if is_incremental() %}
-- Only what is new.
where happened_at > (select coalesce(max(happened_at), '1900-01-01') from {{ this }})
{% endif %}
