/* What code compiled by cl expects from Microsoft's static runtime, and from code beside it. */
#include <math.h>
#include <windows.h>

int _fltused = 1;
UINT_PTR __security_cookie;

__attribute__((constructor(101))) static void choose_cookie(void) {
    LARGE_INTEGER now;
    QueryPerformanceCounter(&now);
    __security_cookie = now.QuadPart ^ (UINT_PTR)&now ^ (UINT_PTR)GetCurrentProcessId() << 32;
}

#ifdef __x86_64__
/* The two functions of `long double` that have no twin for `double`. */
float __portwright_nexttowardf(float from, double to) {
    return from == to || to != to ? (float)to : nextafterf(from, to > from ? INFINITY : -INFINITY);
}

size_t __portwright_hash(const void *self, double value) {
    union { double number; size_t bits; } both = {value + 0.0}; /* -0.0 equals 0.0 */
    return both.bits * 0x9E3779B97F4A7C15u ^ both.bits >> 32;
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
#else
/* These two run inside a prologue and an epilogue, where only x16 and x17 are free. */
__attribute__((naked)) void __security_push_cookie(void) {
    __asm__("sub sp, sp, #16\n"
            "adrp x17, __security_cookie\n"
            "ldr x17, [x17, :lo12:__security_cookie]\n"
            "sub x17, sp, x17\n"
            "str x17, [sp, #8]\n"
            "ret");
}

__attribute__((naked)) void __security_pop_cookie(void) {
    __asm__("adrp x17, __security_cookie\n"
            "ldr x17, [x17, :lo12:__security_cookie]\n"
            "ldr x16, [sp, #8]\n"
            "sub x16, sp, x16\n"
            "cmp x16, x17\n"
            "b.ne 1f\n"
            "add sp, sp, #16\n"
            "ret\n"
            "1: mov x0, #2\n"
            "brk #0xf003");
}

void __security_check_cookie(UINT_PTR cookie) {
    if (cookie != __security_cookie) __fastfail(FAST_FAIL_STACK_COOKIE_CHECK_FAILURE);
}

void __report_rangecheckfailure(void) { __fastfail(FAST_FAIL_RANGE_CHECK_FAILURE); }
#endif

/* Rust's panics are C++ exceptions to Windows, whose types point at type_info's table. */
void *const type_info_table[1] __asm__("??_7type_info@@6B@") = {0};

/* Cookies are checked when a function returns, but not when an exception unwinds it. */
EXCEPTION_DISPOSITION __GSHandlerCheck(void) { return ExceptionContinueSearch; }
