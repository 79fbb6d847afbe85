"""The toolchain for macOS: clang and lld, with an SDK that is put together from open parts."""
