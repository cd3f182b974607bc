import pytest

from fscil_plugins.testing import check_plugin, checks_for


@pytest.mark.parametrize("check", checks_for("simpleshot"))
def test_keeps_the_contract(check):
    check_plugin("simpleshot", check)
