"""What reading files must also do in a bucket."""

import pytest
from botocore.exceptions import ClientError

from pz_core.connectors.files.stores.objects import listing
from pz_core.connectors.files.stores.objects.store import ObjectStore
from support.places import Trial

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("s3")]

FORBIDDEN = {"HTTPStatusCode": 403}


@pytest.fixture
def trial(tmp_path, s3_place):
    return Trial(tmp_path / "project", s3_place)


@pytest.mark.parametrize("path", ["out", "out/", "out/**", "out/**/*.csv"])
def test_a_spark_folder_gives_its_finished_parts(trial, bucket, path):
    bucket.put("lake/out/_SUCCESS", b"")
    for key in ["out/_k=1/part-0.csv", "out/_temporary/0/_k=1/part-0.csv", "outer/part-0.csv"]:
        bucket.put(f"lake/{key}", b"id\n7\n")
    assert trial.get(path=path) == [(7, 1)]


def test_an_object_that_changes_after_the_listing_is_listed_again(trial, bucket, monkeypatch):
    fetch, versions = ObjectStore.fetch, [b"id\n2\n", b"id\n3\n"]

    def after_a_change(store, files, stage):
        if versions:
            bucket.put("lake/t.csv", versions.pop(0))
        return fetch(store, files, stage)

    bucket.put("lake/t.csv", b"id\n1\n")
    monkeypatch.setattr(ObjectStore, "fetch", after_a_change)
    trial.connect(retry={"max_attempts": 1}).write(r=f"from {trial.source(path='t.csv')}")
    assert trial.attempt().error.code == "PZ0364"
    assert trial.connect().get(path="t.csv") == [(3,)]


def test_a_missing_file_is_missing_for_a_key_that_may_not_list(trial, monkeypatch):
    def refuse(*_):
        raise ClientError(
            {"Error": {"Code": "AccessDenied"}, "ResponseMetadata": FORBIDDEN}, "List"
        )

    monkeypatch.setattr(listing, "_candidates", refuse)
    assert trial.write(r=f"from {trial.source(path='t.csv')}").attempt().error.code == "PZ0312"
    assert trial.write(r=f"from {trial.source(path='*.csv')}").attempt().error.code == "PZ0311"
