import pytest

from mdf import MdfError
from mdf.publishing.policy import ReleasePolicy, read_policy


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("coordinates = 1", "takes true or false"),
        ('shift_times = "no"', "takes true or false"),
        ("min_app_participants = true", "takes a whole number"),
        ('min_app_participants = "3"', "takes a whole number"),
        ("min_app_participants = 0", "greater than or equal to 1"),
        ('time_resolution = "hour"', "'minute', 'second' or 'exact'"),
        ('keep_labels = "gym"', "takes a list of texts"),
        ("drop_tables = [1]", "takes a list of texts"),
    ],
)
def test_a_value_of_the_wrong_type_is_refused_with_its_file_and_setting(line, message, tmp_path):
    (tmp_path / "policy.toml").write_text(line)
    with pytest.raises(MdfError, match=rf"policy\.toml: .*{line.split()[0]}.*{message}"):
        read_policy(tmp_path / "policy.toml")


def test_a_policy_knows_what_it_loosens():
    policy = read_policy({"keep_labels": ["gym"], "coordinates": True, "shift_times": True})
    assert policy.changes == {"coordinates": True, "keep_labels": ("gym",)}


def test_a_policy_made_in_python_is_checked_too():
    with pytest.raises(MdfError, match="takes true or false"):
        read_policy(ReleasePolicy(coordinates="false"))
