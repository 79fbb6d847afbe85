"""Steps that several commands share, or that one has split off."""
