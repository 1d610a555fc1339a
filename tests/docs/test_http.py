"""Each example on the pages about APIs runs against an API of that shape."""

import json
import re

import pytest
import yaml

from support.archives import zipped
from support.increments import appending
from support.projects import CONNECTIONS, REPO
from support.servers.http_api import Reply

pytestmark = pytest.mark.server

ROWS = {
    "orders": 2,
    "charges": 2,
    "products": 2,
    "tickets": 3,
    "events": 3,
    "refunds": 0,
    "order_lines": 2,
    "shop_sales": 2,
    "changed_lines": 2,
    "stock": 2,
    "visits": 1,
}


def examples(api):
    text = "".join(
        page.read_text() for page in sorted(REPO.glob("docs/reference/connectors/http*.md"))
    )
    blocks = re.findall(
        r"```yaml\n(.*?)```", text.replace("https://api.example.com/v1", api.url), re.S
    )
    return [yaml.safe_load(block) for block in blocks]


def orders(call):
    id_ = int(call.query.get("page", 1))
    link = {"Link": "<?page=2>; rel=next"} if id_ == 1 else {}
    return Reply({"data": [{"id": id_, "updated_at": f"2026-01-0{id_}T10:00:00Z"}]}, headers=link)


def charges(call):
    is_first = "starting_after" not in call.query
    charge = {"id": f"ch_{is_first}", "created": 1767323045, "amount": 5}
    return {"data": [charge], "has_more": is_first}


def products(call):
    is_first = "variables" not in json.loads(call.body)
    nodes = [{"id": str(is_first), "vendor": {"name": "a"}}]
    info = {"endCursor": "c", "hasNextPage": is_first}
    return {"data": {"products": {"nodes": nodes, "pageInfo": info}}}


@pytest.fixture
def shop(http_api, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "a token")
    monkeypatch.setenv("SHOP_SECRET", "a secret")
    http_api.page_size = 1
    http_api.add("tickets", *({"id": n, "updated_at": f"2026-01-0{n}"} for n in range(1, 4)))
    http_api.add("events", *({"id": n, "kind": "a"} for n in (3, 2, 1)))
    replies = {
        "/orders": orders,
        "/charges": charges,
        "/graphql": products,
        "/refunds": Reply("No data", 400),
        "/orders/*/lines": [{"sku": "a", "quantity": 1}],
        "/regions/*/shops": lambda call: [{"id": call.key}],
        "/shops/*/sales": [{"amount": 1.5}],
        "/exports/*": zipped({f"{name}.csv": "sku\na\n" for name in ("stock_1", "stock_2", "x")}),
        "/visits/2026-01-02.csv": b"day,visits\n2026-01-02,7\n",
        "/token": {"access_token": "from oauth"},
        "/login": {"data": {"token": "from login"}},
    }
    for path, reply in replies.items():
        http_api.on(path, reply)
    return http_api


def test_each_entity_is_read(make, shop):
    [connection] = [each["shop"] for each in examples(shop) if "shop" in each]
    del connection["rate_limit"]  # It would only make this test slow.
    for each in examples(shop):
        if each.keys().isdisjoint(["shop", "auth"]):
            connection["entities"] |= each
    names = connection["entities"]
    pipelines = {
        name: appending(name, f"from {{{{ source('shop', '{name}') }}}}") for name in names
    }
    files = {"connections.yml": CONNECTIONS + yaml.safe_dump({"shop": connection})}
    outcome = make(files, **pipelines).run()
    assert {name: outcome[f"lake.{name}"].rows for name in names} == ROWS
    assert [warning for node in outcome.values() for warning in node.warnings] == []


def test_each_sign_in_works(make, shop):
    [connection] = [each["shop"] for each in examples(shop) if "shop" in each]
    sent = []
    for each in examples(shop):
        if "auth" in each:
            files = {"connections.yml": yaml.safe_dump({"shop": connection | each})}
            make(files, r="from {{ source('shop', 'orders') }}").run()
            headers = shop.calls[-1].headers
            sent.append(headers["Authorization"] or headers["X-Session"])
    assert sent == ["Bearer from oauth", "from login"]
