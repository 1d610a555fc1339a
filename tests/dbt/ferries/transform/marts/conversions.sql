with days as ({{ dbt.date_spine('day', "date '2025-12-25'", "date '2026-03-05'") }}),
numbers as ({{ dbt.generate_series(3) }})

select
    date_day,
    generated_number,
    {% for part in ['day', 'week', 'month', 'quarter', 'year', 'hour'] %}
    {{ dbt.dateadd(part, 'generated_number - 2', 'date_day::date') }} as plus_{{ part }},
    {{ dbt.datediff("'2026-01-28'::date", 'date_day', part) }} as since_{{ part }},
    {{ dbt.date_trunc(part, 'date_day') }} as start_of_{{ part }},
    {{ dbt.last_day('date_day', part) }} as end_of_{{ part }},
    {% endfor %}
    {% for type in [dbt.type_string(), dbt.type_int(), dbt.type_bigint(), dbt.type_float(),
                    dbt.type_numeric(), dbt.type_boolean(), type_timestamp()] %}
    {{ dbt.safe_cast("'1'", type) }} as typed_{{ loop.index }},
    {% endfor %}
    {{ dbt.cast('generated_number', 'text') }} as as_text,
    {{ dbt.cast_bool_to_text('generated_number > 1') }} as truth,
    {{ dbt.hash('date_day') }} as hashed,
    {{ dbt.concat(["'a'", 'nullif(generated_number, 2)', dbt.string_literal('z')]) }} as joined,
    '{{ dbt.escape_single_quotes("it's") }}' as escaped,
    {{ dbt.length("'Ørsted'") }} as letters,
    {{ dbt.position("'r'", "'ferry'") }} as found_at,
    {{ dbt.replace("'ferry'", "'r'", "'l'") }} as replaced,
    {{ dbt.right("'ferry'", 'generated_number') }} as ending,
    {{ dbt.split_part("'a-b'", "'-'", 'generated_number') }} as part,
    {{ dbt.split_part("'a-b'", "'-'", -1) }} as last_part,
    {{ dbt.array_concat(dbt.array_append(dbt.array_construct([1, 2]), 3), dbt.array_construct()) }} as list,
    {{ dbt.date(2026, 2, 28) }} as {{ adapter.quote('a day') }},
    (select {{ dbt.listagg('code', "'/'", 'order by code desc') }} from {{ ref('fares') }}) as codes,
    (select {{ dbt.listagg('code', "'/'", 'order by code', 2) }} from {{ ref('fares') }}) as two_codes,
    (select {{ dbt.bool_or('is_peak') }} from {{ ref('fares') }}) as has_peak,
    (select {{ dbt.any_value('code') }} from {{ ref('fares') }} where deck = 3) as a_code,
    (select 1 {{ dbt.intersect() }} select 1 {{ dbt.except() }} select 2) as kept,
    {{ dbt.current_timestamp() }} > '2000-01-01' as is_now
from days, numbers
