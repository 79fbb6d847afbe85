/* What code compiled by cl expects from Microsoft's static runtime, and from code beside it. */
#include <fenv.h>
#include <windows.h>

/* MinGW's own sets only the x87 flags, and Microsoft's fetestexcept, hence NumPy, reads SSE's. */
int feraiseexcept(int exceptions) {
    _mm_setcsr(_mm_getcsr() | (exceptions & FE_ALL_EXCEPT));
    return 0;
}

int _fltused = 1;
UINT_PTR __security_cookie;

__attribute__((constructor(101))) static void choose_cookie(void) {
    LARGE_INTEGER now;
    QueryPerformanceCounter(&now);
    __security_cookie = now.QuadPart ^ (UINT_PTR)&now ^ (UINT_PTR)GetCurrentProcessId() << 32;
}

/* Stack probes: libgcc has the same routine under another name. */
__attribute__((naked)) void __chkstk(void) { __asm__("jmp ___chkstk_ms"); }

/* Callers expect every register to survive this. Code 2 is FAST_FAIL_STACK_COOKIE_CHECK_FAILURE. */
__attribute__((naked)) void __security_check_cookie(void) {
    __asm__("cmp __security_cookie(%rip), %rcx\n"
            "jne 1f\n"
            "ret\n"
            "1: mov $2, %ecx\n"
            "int $0x29");
}

/* Code 8 is FAST_FAIL_RANGE_CHECK_FAILURE. */
__attribute__((naked)) void __report_rangecheckfailure(void) { __asm__("mov $8, %ecx; int $0x29"); }

/* Cookies are checked when a function returns, but not when an exception unwinds it. */
EXCEPTION_DISPOSITION __GSHandlerCheck(void) { return ExceptionContinueSearch; }
