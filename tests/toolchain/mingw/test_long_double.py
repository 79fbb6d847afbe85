"""`long double` has 8 bytes, as under MSVC, and the runtimes agree."""

import pytest
from run_cli import portwright
from sample_projects import write_files

from portwright.formats.archive import unpack

pytestmark = pytest.mark.wine

C = r"""
    #define __USE_MINGW_ANSI_STDIO 1
    #include <complex.h>
    #include <float.h>
    #include <math.h>
    #include <stdio.h>
    #include <stdlib.h>
    long double cbrtl(long double x) { return x > 0 ? 7 : 0; }
    void from_c(void) {
        volatile long double x = 2.25L, zero = 0;
        long double whole, read;
        int power;
        sscanf("1.5", "%Lf", &read);
        printf("%d %d %Lg %Lg\n", (int)sizeof x, LDBL_MANT_DIG, read, strtold("2.5", NULL));
        printf("%Lg %Lg %Lg %Lg\n", sqrtl(x), powl(x, 2), fabsl(-x), cabsl(x * I));
        printf("%Lg %Lg %Lg %ld\n", modfl(x, &whole), frexpl(x, &power), ldexpl(x, 2), lroundl(x));
        printf("%d %d %d %d\n", !!isnan(zero / zero), isinf(x / zero), !!signbit(-x), !!isnan(x));
        printf("%d %d %Lg\n", nexttoward(1, x) == 1 + DBL_EPSILON,
               nexttowardf(1, x) == 1 + FLT_EPSILON, cbrtl(x));
    }
"""
CXX = r"""
    #include <charconv>
    #include <cmath>
    #include <complex>
    #include <format>
    #include <iostream>
    #include <sstream>
    #include <unordered_set>
    extern "C" void from_c(void);
    int main(int argc, char **) {
        from_c();
        long double x = 2.25L * argc, read = 0, parsed = 0;
        std::istringstream("0.5") >> read;
        const char text[] = "4.75";
        std::from_chars(text, text + 4, parsed);
        std::unordered_set<long double> set = {x, x, 0.0L, -0.0L};
        std::cout << std::sqrt(x) << " " << read << " " << std::complex<long double>(x, 1) << " "
                  << std::to_string(x) << " " << std::stold("3.5") << " " << parsed << " "
                  << std::format("{}", x) << " " << set.size() << " " << 0.1 << "\n";
    }
"""


@pytest.mark.parametrize("profile", ["release", "debug"])
def test_the_runtimes_take_eight_bytes(tmp_path, profile):
    cmake = """
        cmake_minimum_required(VERSION 3.20)
        project(demo C CXX)
        set(CMAKE_CXX_STANDARD 20)
        add_executable(demo a.c b.cpp)
    """
    write_files(tmp_path / "p", {"CMakeLists.txt": cmake, "a.c": C, "b.cpp": CXX})
    built = portwright("build", "p", "--profile", profile, "--no-test")
    assert built.returncode == 0, built.stdout
    unpack(next(tmp_path.glob("wheelhouse/*.zip")), tmp_path / "out")
    assert portwright("run", "--", next(tmp_path.rglob("demo.exe"))).stdout.splitlines() == [
        "8 53 1.5 2.5",
        "1.5 5.0625 2.25 2.25",
        "0.25 0.5625 9 2",
        "1 1 1 0",
        "1 1 7",
        "1.5 0.5 (2.25,1) 2.250000 3.5 4.75 2.25 2 0.1",
    ]
