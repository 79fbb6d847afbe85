"""Running Windows programs under Wine."""
