import sysconfig

from setuptools import Extension, setup

# One abi3 wheel serves every Python from 3.10 on, except the free-threaded ones.
abi3 = not sysconfig.get_config_var("Py_GIL_DISABLED")

setup(
    ext_modules=[
        Extension(
            "primes._sieve",
            ["src/primes/sieve.c"],
            define_macros=[("Py_LIMITED_API", "0x030A0000")] if abi3 else [],
            py_limited_api=abi3,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp310"}} if abi3 else {},
)
