/* MinGW's feraiseexcept sets only the x87 flags, and Microsoft's fetestexcept, which NumPy calls,
 * reads SSE's. This is an object of its own, so that a project can still define the function. */
#ifdef __x86_64__
#include <fenv.h>
#include <xmmintrin.h>

int feraiseexcept(int exceptions) {
    _mm_setcsr(_mm_getcsr() | (exceptions & FE_ALL_EXCEPT));
    return 0;
}
#endif
