import pytest

from workbench.config import Settings
from workbench.errors import ArgumentError


@pytest.mark.parametrize(
    ("name", "value"),
    [("cache_dir", "~no-such-user/builds"), ("library_path", ["~no-such-user"]), ("timeout", 10**400)],
    ids=["folder", "folders", "number"],
)
def test_a_value_that_cannot_be_converted_names_its_setting(name, value):
    with pytest.raises(ArgumentError, match=f"The setting {name} must be"):
        setattr(Settings(), name, value)
