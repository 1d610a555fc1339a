select id, name, dbt_valid_from from {{ ref('passenger_history') }} where dbt_valid_to is null
