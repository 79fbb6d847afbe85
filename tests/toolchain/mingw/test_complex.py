"""The functions of <complex.h> agree with glibc's, whichever runtime a project names."""

import math

import pytest
from run_cli import portwright
from sample_projects import write_files

from portwright.formats.archive import unpack

pytestmark = pytest.mark.wine

SOURCE = r"""
    #include <complex.h>
    #include <float.h>
    #include <math.h>
    #include <stdio.h>
    #define F(name) {#name, name, name##f, name##l}
    struct {
        const char *name;
        double complex (*plain)(double complex);
        float complex (*narrow)(float complex);
        long double complex (*wide)(long double complex);
    } functions[] = {
        F(csqrt), F(clog), F(cexp), F(csin), F(ccos), F(ctan), F(csinh), F(ccosh), F(ctanh),
        F(casin), F(cacos), F(catan), F(casinh), F(cacosh), F(catanh),
    };
    double parts[] = {0, 1e-300, 1e-9, 0.6, 0.8, 0.999999, 1, 2, 89, 710, 1e30, DBL_MAX,
                      INFINITY, NAN};
    #define COUNT(array) (sizeof array / sizeof *array)
    double part(int i) { return i % 2 ? -parts[i / 2] : parts[i / 2]; }
    #define SHOW(suffix, type, member) { \
        type complex z = __builtin_complex((type)part(i), (type)part(j)); \
        double complex answer = functions[k].member(z); \
        printf("%s%s %a %a %a %a\n", functions[k].name, suffix, creal(z), cimag(z), \
               creal(answer), cimag(answer)); }
    int main(void) {
        for (int k = 0; k < COUNT(functions); k++)
            for (int i = 0; i < 2 * COUNT(parts); i++)
                for (int j = 0; j < 2 * COUNT(parts); j++) {
                    SHOW("", double, plain) SHOW("f", float, narrow) SHOW("l", long double, wide)
                }
    }
"""


def answers(folder, target, library):
    cmake = f"""
        cmake_minimum_required(VERSION 3.20)
        project(demo C)
        add_executable(demo a.c)
        target_link_libraries(demo {library})
    """
    write_files(folder / "p", {"CMakeLists.txt": cmake, "a.c": SOURCE})
    built = portwright("build", "--target", target, "--no-test", "p", cwd=folder)
    assert built.returncode == 0, built.stdout
    unpack(next(folder.glob("wheelhouse/demo-*[pz]")), folder / "out")
    printed = portwright("run", "--target", target, "--", next(folder.glob("out/*/demo*"))).stdout
    rows = map(str.split, printed.splitlines())
    return [(n, *(math.nan if "nan" in w else float.fromhex(w) for w in ws)) for n, *ws in rows]


def agree(ours, theirs):
    name, *numbers = theirs
    relative, least = (2e-7, 1e-37) if name.endswith("f") else (1e-15, 1e-307)
    for found, wanted in zip(ours[3:], theirs[3:], strict=True):
        if any(map(math.isnan, numbers)):  # the standard leaves some of these signs open
            found, wanted = abs(found), abs(wanted)
        close = math.isclose(found, wanted, rel_tol=2 * relative, abs_tol=least)
        if not (math.isnan(found) and math.isnan(wanted)) and not (
            close and math.copysign(1, found) == math.copysign(1, wanted)
        ):
            return False
    return True


@pytest.mark.parametrize(
    ("target", "library"), [("win_amd64", "m"), ("win_amd64", "ucrt"), ("win_arm64", "m")]
)
def test_branch_cuts_small_parts_and_special_values(tmp_path, target, library):
    theirs = answers(tmp_path / "linux", "linux_x86_64", "m")
    ours = answers(tmp_path / "windows", target, library)
    assert len(ours) == 15 * 28 * 28 * 3
    assert [pair for pair in zip(ours, theirs, strict=True) if not agree(*pair)][:5] == []
