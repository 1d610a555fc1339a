{# Stand-ins for dbt's cross-database macros, with the values that those have on DuckDB. #}

{% macro dbt_type_string() %}varchar{% endmacro %}
{% macro dbt_type_int() %}integer{% endmacro %}
{% macro dbt_type_bigint() %}bigint{% endmacro %}
{% macro dbt_type_float() %}float{% endmacro %}
{% macro dbt_type_numeric() %}decimal(28, 6){% endmacro %}
{% macro dbt_type_boolean() %}boolean{% endmacro %}
{% macro dbt_type_timestamp() %}timestamp{% endmacro %}
{% macro dbt_translate_type(name) %}{{ 'TEXT' if name | lower == 'string' else name }}{% endmacro %}

{% macro dbt_except() %}except{% endmacro %}
{% macro dbt_intersect() %}intersect{% endmacro %}
{% macro dbt_current_timestamp() %}now(){% endmacro %}
{% macro dbt_quote(name) %}{{ name | identifier }}{% endmacro %}
{% macro dbt_string_literal(value) %}'{{ value ~ '' }}'{% endmacro %}
{% macro dbt_escape_single_quotes(expression) %}{{ expression | replace("'", "''") }}{% endmacro %}

{% macro dbt_cast(field, type) %}cast({{ field }} as {{ type }}){% endmacro %}
{% macro dbt_safe_cast(field, type) %}try_cast({{ field }} as {{ type }}){% endmacro %}
{% macro dbt_cast_bool_to_text(field) %}({{ field }})::varchar{% endmacro %}
{% macro dbt_hash(field) %}md5(({{ field }})::varchar){% endmacro %}

{% macro dbt_concat(fields) %}{{ fields | join(' || ') }}{% endmacro %}
{% macro dbt_length(expression) %}length({{ expression }}){% endmacro %}

{% macro dbt_position(substring_text, string_text) -%}
    instr({{ string_text }}, {{ substring_text }})
{%- endmacro %}

{% macro dbt_replace(field, old_chars, new_chars) -%}
    replace({{ field }}, {{ old_chars }}, {{ new_chars }})
{%- endmacro %}

{% macro dbt_right(string_text, length_expression) -%}
    right({{ string_text }}, {{ length_expression }})
{%- endmacro %}

{% macro dbt_split_part(string_text, delimiter_text, part_number) -%}
    list_extract(string_split({{ string_text }}, {{ delimiter_text }}), {{ part_number }})
{%- endmacro %}

{% macro dbt_any_value(expression) %}first({{ expression }}){% endmacro %}
{% macro dbt_bool_or(expression) %}bool_or({{ expression }}){% endmacro %}

{% macro dbt_listagg(measure, delimiter_text="','", order_by_clause='', limit_num=0) -%}
    {%- set order = order_by_clause or '' -%}
    {%- if limit_num -%}
    list_aggregate(list({{ measure }} {{ order }})[:{{ limit_num }}], 'string_agg', {{ delimiter_text }})
    {%- else -%}
    string_agg({{ measure }}, {{ delimiter_text }} {{ order }})
    {%- endif -%}
{%- endmacro %}

{% macro dbt_array_construct(inputs=[], data_type='integer') -%}
    [{{ inputs | join(', ') }}]{% if not inputs %}::{{ data_type }}[]{% endif %}
{%- endmacro %}

{% macro dbt_array_append(array, new_element) -%}
    list_append({{ array }}, {{ new_element }})
{%- endmacro %}

{% macro dbt_array_concat(array_1, array_2) -%}
    list_concat({{ array_1 }}, {{ array_2 }})
{%- endmacro %}

{% macro dbt_date(year, month, day) %}make_date({{ year }}, {{ month }}, {{ day }}){% endmacro %}
{% macro dbt_date_trunc(datepart, date) %}date_trunc('{{ datepart }}', {{ date }}){% endmacro %}

{% macro dbt_dateadd(datepart, interval, from_date_or_timestamp) -%}
    ({{ from_date_or_timestamp }} + ({{ interval }})::bigint * interval '1 {{ datepart }}')
{%- endmacro %}

{% macro dbt_datediff(first_date, second_date, datepart) -%}
    {%- if datepart == 'week' -%}
    {#- dbt's weeks begin on Sunday. Going back to the same weekday, it counts one too many. -#}
    {%- set start = '(' ~ first_date ~ ')::timestamp' -%}
    {%- set finish = '(' ~ second_date ~ ')::timestamp' -%}
    ((date_diff('day', {{ start }}, {{ finish }}) + dayofweek({{ start }}) - dayofweek({{ finish }})) // 7
        - ({{ start }} > {{ finish }} and dayofweek({{ start }}) = dayofweek({{ finish }}))::integer)
    {%- else -%}
    date_diff('{{ datepart }}', {{ first_date }}::timestamp, {{ second_date }}::timestamp)
    {%- endif -%}
{%- endmacro %}

{% macro dbt_last_day(date, datepart) -%}
    (date_trunc('{{ datepart }}', {{ date }}) + interval '1 {{ datepart }}' - interval 1 day)::date
{%- endmacro %}

{% macro dbt_generate_series(upper_bound) -%}
    select n + 1 as generated_number from range({{ upper_bound }}) as numbers(n)
{%- endmacro %}

{% macro dbt_date_spine(datepart, start_date, end_date) -%}
    select {{ dbt_dateadd(datepart, 'n', start_date) }} as date_{{ datepart }}
    from (select unnest(range({{ dbt_datediff(start_date, end_date, datepart) }})) as n)
    where date_{{ datepart }} <= {{ end_date }}
{%- endmacro %}

{% macro dbt_start_of_run(format='') -%}
    {%- set t = run_started_at -%}
    {%- if format -%}
    {{ format | replace('%Y', t[:4]) | replace('%m', t[5:7]) | replace('%d', t[8:10])
        | replace('%H', t[11:13]) | replace('%M', t[14:16]) | replace('%S', t[17:19]) }}
    {%- else -%}
    {{ t | replace('T', ' ') | replace('Z', '+00:00') }}
    {%- endif -%}
{%- endmacro %}

{% macro dbt_generate_schema_name_for_env(custom_schema_name, node) -%}
    {%- set is_custom = target.name == 'prod' and custom_schema_name is not none -%}
    {{ custom_schema_name if is_custom else target.schema }}
{%- endmacro %}

{% macro dbt_test_not_null(model, column_name) -%}
    select * from {{ model }} where {{ column_name }} is null
{%- endmacro %}

{% macro dbt_test_unique(model, column_name) -%}
    select {{ column_name }}, count(*) as n_records from {{ model }}
    where {{ column_name }} is not null group by 1 having n_records > 1
{%- endmacro %}

{% macro dbt_test_accepted_values(model, column_name, values, quote=true) -%}
    select {{ column_name }}, count(*) as n_records from {{ model }}
    where ({{ column_name }}) not in ({{ dbt_listed_values(values, quote) }}) group by 1
{%- endmacro %}

{% macro dbt_test_relationships(model, column_name, to, field) -%}
    {{ dbt_utils_test_relationships_where(model, column_name, to, field) }}
{%- endmacro %}

{% macro dbt_listed_values(values, quote) -%}
    {%- set mark = "'" if quote else "" -%}
    {% for value in values %}{{ ', ' if not loop.first else '' }}{{ mark ~ value ~ mark }}{% endfor %}
{%- endmacro %}
