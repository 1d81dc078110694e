import pytest

from sparkrec.cli.main import main
from sparkrec.runtime.credentials import without_credentials


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3a://key:se/cr+et@bucket/a", "s3a://bucket/a"),
        ("s3a://key:123/abc@bucket/a", "s3a://bucket/a"),
        ("cannot open https://host/a?sig=secret&x=1 today", "cannot open https://host/a today"),
        ("jdbc:postgresql://me:se@cret@host/db", "jdbc:postgresql://host/db"),
        ("jdbc:postgresql://host:1/db?user=me@x&password=se@cret", "jdbc:postgresql://host:1/db"),
        ("no jdbc:postgresql:db?password=secret here", "no jdbc:postgresql:db here"),
        ("jdbc:postgresql:db?user=me&sslpassword=se&cret", "jdbc:postgresql:db?user=me"),
        ("jdbc:sqlserver://host;user=me;Password={se cret};a=b", "jdbc:sqlserver://host;user=me"),
        ("s3a://key:se?cret@bucket/a@b", "s3a://bucket/a@b"),
        ("hdfs://host:8020/a@b/c?.csv", "hdfs://host:8020/a@b/c?.csv"),
        ("abfss://container@account/a", "abfss://container@account/a"),
    ],
)
def test_only_credentials_are_dropped(text, shown):
    assert without_credentials(text) == shown


@pytest.mark.parametrize("option", ["--ratings", "--output"])
def test_a_password_in_a_uri_is_never_printed(spark, sample, tmp_path, capsys, option):
    paths = {"--ratings": sample.folder / "ratings.csv", "--output": tmp_path}
    paths[option] = "nosuchfs://me:hunter2@place/data"
    assert main(["train", "light-ngsr", *(f"{name}={path}" for name, path in paths.items())]) == 2
    assert "hunter2" not in "".join(capsys.readouterr())


def test_a_misplaced_url_is_repeated_without_its_password(capsys):
    with pytest.raises(SystemExit):
        main(["runs", "out", "jdbc:postgresql://host/db?password=hunter2"])
    assert capsys.readouterr().err.endswith("arguments: jdbc:postgresql://host/db\n")
