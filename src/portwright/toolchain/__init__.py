"""Each target's compiler and sysroot, and the wrappers through which a build calls them."""
