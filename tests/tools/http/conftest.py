import pytest


@pytest.fixture(autouse=True)
def isolated_network(names, fresh_gates):
    """Resolve only known names, and start each test with no rate limit pending."""
