{% macro money(expression) -%}
CAST({{ expression }} AS DECIMAL(12, 2))
{%- endmacro %}
