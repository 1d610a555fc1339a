"""pz reads a template of text and plain calls without Jinja, and must read it as Jinja does."""

from random import Random

import pytest

from pz_core.compiler.templates.plain import plain_parts
from pz_core.compiler.templates.renderer import NO_RUN, Renderer
from pz_core.errors import Location, ProjectError

NEEDS_JINJA = "{% if true %}{% endif %}"
TAGS = [
    "{{ source('raw', 'orders') }}",
    "{{source(\"raw\",'é }}', format: 'csv', header = true,)}}",
    "{{\n source('raw',\n 'orders', columns: {id: 'int', 'a b': {true: none}}) }}",
    "{{ sink('lake', 'x', keys: ['a', \"it's\"], from: 10) }}",
    "{{ var('quoted') }}",
    "{{ var('missing', [0, False]) }}",
    "{{ ref('missing') }}",
    "{# a {{ ref('x') }}\n #}",
]
TEXTS = ["select ", "\n", "'", " -- ü\n", "{", "}}", " \n "]
SLIPS = [*"{}[]()'\",:=-+#%\\.\n\r 0_e", "_at: 1", "format: 1"]


def template(random):
    text = "".join(random.choices(TAGS + TEXTS, k=random.randint(1, 4)))
    for _ in range(random.choice([0, 1, 1, 2])):
        at = random.randrange(len(text) + 1)
        text = text[:at] + random.choice(["", *SLIPS]) + text[at + random.randint(0, 1) :]
    return text + " "


def outcome(project, source):
    problems = []
    renderer = Renderer(project, {"quoted": "it's"}, NO_RUN, problems)
    try:
        rendered = renderer.render(source, Location("a.sql", 3), "a")
    except ProjectError as error:
        return problems, error.problems
    calls = [
        (call.connection, call.entity, repr(dict(call.options)), call.location)
        for call in rendered.calls.sources + rendered.calls.sinks
    ]
    return problems, rendered.text, calls


@pytest.mark.parametrize("tag", TAGS)
def test_an_ordinary_call_needs_no_jinja(tag):
    assert plain_parts(f"select {tag}", 1)


def test_a_plain_template_gives_what_jinja_would(make):
    project, random = make(a="select 1").compile().project, Random(0)
    plain = [text for text in (template(random) for _ in range(1000)) if plain_parts(text, 1)]
    assert len(plain) > 300
    for source in plain:
        assert outcome(project, source) == outcome(project, source + NEEDS_JINJA), source
