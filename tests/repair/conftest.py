from tiny_macho import mac  # noqa: F401 - a fixture
