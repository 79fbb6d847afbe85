"""CPython for musl, which no registry has from its makers: compiled here, or the user's own."""
