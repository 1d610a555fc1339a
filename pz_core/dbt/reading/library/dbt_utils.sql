{# Stand-ins for the commonest macros and tests of dbt_utils 1.x. #}

{% macro dbt_utils_generate_surrogate_key(field_list) -%}
    {%- set as_empty = var('surrogate_key_treat_nulls_as_empty_strings', false) -%}
    {%- set for_null = '' if as_empty else '_dbt_utils_surrogate_key_null_' -%}
    md5(concat_ws('-'
    {%- for field in field_list %}, ifnull(({{ field }})::varchar, '{{ for_null }}'){% endfor -%}
    ))
{%- endmacro %}

{% macro dbt_utils_safe_divide(numerator, denominator) -%}
    ({{ numerator }}) / nullif({{ denominator }}, 0)
{%- endmacro %}

{% macro dbt_utils_safe_add(field_list) -%}
    ifnull({{ field_list | join(', 0) + ifnull(') }}, 0)
{%- endmacro %}

{% macro dbt_utils_safe_subtract(field_list) -%}
    ifnull({{ field_list | join(', 0) - ifnull(') }}, 0)
{%- endmacro %}

{% macro dbt_utils_group_by(n) %}group by {{ range(1, n + 1) | join(', ') }}{% endmacro %}

{% macro dbt_utils_generate_series(upper_bound) -%}
    select (n + 1)::double as generated_number from range({{ upper_bound }}) as numbers(n)
{%- endmacro %}

{% macro dbt_utils_date_spine(datepart, start_date, end_date) -%}
    {{ dbt_date_spine(datepart, start_date, end_date) }}
{%- endmacro %}

{% macro dbt_utils_star(from, relation_alias='', except=[], prefix='', suffix='', quote_identifiers=true) -%}
    {%- set all_columns = relation_alias ~ '.*' if relation_alias else '*' -%}
    {%- if except -%}
        {%- set all_columns = all_columns ~ ' exclude (' ~ except | map('identifier') | join(', ') ~ ')' -%}
    {%- endif -%}
    /* all of {{ from }} */ {% if prefix or suffix -%}
    columns({{ all_columns }}) as {{ (prefix ~ '\\0' ~ suffix) | identifier }}
    {%- else -%}
    {{ all_columns }}
    {%- endif -%}
{%- endmacro %}

{% macro dbt_utils_pivot(column, values, alias=true, agg='sum', cmp='=', prefix='', suffix='',
        then_value=1, else_value=0, quote_identifiers=true, distinct=false) -%}
    {%- for value in values -%}
    {%- set name = prefix ~ value ~ suffix -%}
    {%- set plain_name = name | lower | replace(' ', '_') | replace('-', '_') -%}
    {{ agg }}({{ 'distinct ' if distinct else '' }}
        {{- 'if(' ~ column ~ ' ' ~ cmp ~ ' ' ~ value | string | literal }}, {{ then_value }}, {{ else_value }}))
    {%- if alias %} as {{ name | identifier if quote_identifiers else plain_name }}{% endif -%}
    {{ '' if loop.last else ',\n    ' }}
    {%- endfor -%}
{%- endmacro %}

{% macro dbt_utils_deduplicate(relation, partition_by, order_by) -%}
    select distinct on ({{ partition_by }}) * from {{ relation }} order by {{ order_by }}
{%- endmacro %}

{% macro dbt_utils_union_relations(relations, include=[], exclude=[],
        source_column_name='_dbt_source_relation', where=none) -%}
    {%- set label = [] if source_column_name is none else [source_column_name] -%}
    select columns(lambda name: lower(name)
    {%- if include %} in {{ (label + include) | map('lower') | list | literal }}
    {%- else %} not in {{ exclude | map('lower') | list | literal }}{% endif %}) from (
    {%- for relation in relations %}
        {{ '' if loop.first else 'union all by name ' }}select
        {%- if label %} '{{ relation }}' as {{ source_column_name }},{% endif %} * from {{ relation }}
        {%- if where %} where {{ where }}{% endif %}
    {%- endfor %}
    )
{%- endmacro %}

{% macro dbt_utils_test_expression_is_true(model, expression, column_name='') -%}
    select * from {{ model }} where not ({{ column_name or '' }} {{ expression }})
{%- endmacro %}

{% macro dbt_utils_test_unique_combination_of_columns(model, combination_of_columns, quote_columns=false) -%}
    {%- set names = combination_of_columns | map('identifier' if quote_columns else 'string') -%}
    select {{ names | join(', ') }} from {{ model }} group by all having count(*) > 1
{%- endmacro %}

{% macro dbt_utils_test_accepted_range(model, column_name, min_value=none, max_value=none, inclusive=true) -%}
    {%- set or_equal = '' if inclusive else '=' -%}
    select * from {{ model }} where false
    {%- if min_value is not none %} or {{ column_name }} <{{ or_equal }} {{ min_value }}{% endif %}
    {%- if max_value is not none %} or {{ column_name }} >{{ or_equal }} {{ max_value }}{% endif %}
{%- endmacro %}

{% macro dbt_utils_test_not_accepted_values(model, column_name, values, quote=true) -%}
    select distinct {{ column_name }} from {{ model }}
    where ({{ column_name }}) in ({{ dbt_listed_values(values, quote) }})
{%- endmacro %}

{% macro dbt_utils_test_not_empty_string(model, column_name, trim_whitespace=true) -%}
    select * from {{ model }} where {{ 'trim' if trim_whitespace else '' }}({{ column_name }}) = ''
{%- endmacro %}

{% macro dbt_utils_groups_where(model, group_by_columns, condition) -%}
    select {{ (group_by_columns + ['count(*) as n_records']) | join(', ') }} from {{ model }}
    {% if group_by_columns %}group by {{ group_by_columns | join(', ') }} {% endif %}having {{ condition }}
{%- endmacro %}

{% macro dbt_utils_test_at_least_one(model, column_name, group_by_columns=[]) -%}
    {{ dbt_utils_groups_where(model, group_by_columns, 'count(' ~ column_name ~ ') = 0') }}
{%- endmacro %}

{% macro dbt_utils_test_not_constant(model, column_name, group_by_columns=[]) -%}
    {{ dbt_utils_groups_where(model, group_by_columns, 'count(distinct ' ~ column_name ~ ') = 1') }}
{%- endmacro %}

{% macro dbt_utils_test_not_null_proportion(model, column_name, at_least, at_most=1, group_by_columns=[]) -%}
    {%- set share = 'count(' ~ column_name ~ ') / nullif(count(*), 0)' -%}
    {{ dbt_utils_groups_where(model, group_by_columns, share ~ ' not between ' ~ at_least ~ ' and ' ~ at_most) }}
{%- endmacro %}

{% macro dbt_utils_test_recency(model, field, datepart, interval, ignore_time_component=false, group_by_columns=[]) -%}
    {%- set type = 'date' if ignore_time_component else 'timestamp' -%}
    {%- set limit = dbt_dateadd(datepart, -interval, 'now()') -%}
    {{ dbt_utils_groups_where(model, group_by_columns, 'max(' ~ field ~ ')::' ~ type ~ ' < ' ~ limit ~ '::' ~ type) }}
{%- endmacro %}

{% macro dbt_utils_row_counts(model, compare_model) -%}
    select (select count(*) from {{ model }}) as own_rows,
        (select count(*) from {{ compare_model }}) as other_rows
{%- endmacro %}

{% macro dbt_utils_test_equal_rowcount(model, compare_model) -%}
    {#- A row for each one of the difference, which is what a threshold counts. -#}
    select * from ({{ dbt_utils_row_counts(model, compare_model) }}), range(abs(own_rows - other_rows))
{%- endmacro %}

{% macro dbt_utils_test_fewer_rows_than(model, compare_model) -%}
    select * from ({{ dbt_utils_row_counts(model, compare_model) }}), range(own_rows - other_rows + 1)
{%- endmacro %}

{% macro dbt_utils_test_relationships_where(model, column_name, to, field, from_condition='true', to_condition='true') -%}
    select child_key from (
        select {{ column_name }} as child_key from {{ model }}
        where {{ column_name }} is not null and {{ from_condition }}
    ) anti join (
        select {{ field }} as parent_key from {{ to }} where {{ to_condition }}
    ) on child_key = parent_key
{%- endmacro %}
