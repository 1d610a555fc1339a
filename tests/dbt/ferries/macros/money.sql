{# Amounts arrive in pence. #}
{% macro pounds(column, places=2) -%}
    {{ return(adapter.dispatch('pounds')(column, places)) }}
{%- endmacro %}

{% macro default__pounds(column, places) -%} {{ column }} / 100 {%- endmacro %}

{% macro duckdb__pounds(column, places) -%}
    round({{ column }} / 100, {{ places }})::decimal(12, {{ places }})
{%- endmacro %}

{% macro with_vat(amount) %}
    {{ return('(' ~ amount ~ ') * ' ~ (1 + var('vat_rate'))) }}
{% endmacro %}

{% macro sailing_states() %}
    {{ return(['left', 'arrived', 'cancelled']) }}
{% endmacro %}

{% macro doubled(numbers) %}
    {% set result = [] %}
    {% for number in numbers %}{% do result.append(number * 2) %}{% endfor %}
    {{ return(result) }}
{% endmacro %}
