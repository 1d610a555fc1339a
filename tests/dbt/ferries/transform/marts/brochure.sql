{{ config(materialized='external', location='files/brochure.parquet') }}

select newer.*, older.price as old_price
from {{ ref('fare_list') }} as newer
join {{ ref('fare_list', v=1) }} as older using (code)
