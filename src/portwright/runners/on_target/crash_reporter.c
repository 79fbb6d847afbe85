/* Preloaded into every Linux process of a test. When one crashes, it appends a report to the file
 * that PORTWRIGHT_CRASHES names, and then lets the process die as it would have.
 * runners/crash_reports.py describes the report.
 *
 * The handler stands in for a signal's default action, and looks like it to the program. So a
 * program that handles a signal by itself, as a JVM or a sanitizer does, is left alone. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#define MAX_FRAMES 256
#define SIGNAL_STACK_BYTES (128 * 1024)
#define DUMP_PYTHON_STACK (SIGRTMAX - 5) /* verify/on_target/python_stack.py answers it */

static const int FATAL[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
static char report_path[PATH_MAX];

static int real_sigaction(int number, const struct sigaction *new, struct sigaction *old) {
    static __typeof__(sigaction) *next;
    if (!next) next = dlsym(RTLD_NEXT, "sigaction");
    return next(number, new, old);
}

#ifdef __aarch64__
/* libgcc calls glibc's own name for this. musl, which loads this library too, lacks that name. */
__attribute__((visibility("hidden"))) unsigned long __getauxval(unsigned long type) {
    extern unsigned long getauxval(unsigned long);
    return getauxval(type);
}
#endif

/* The report. Nothing here allocates. */

static char text[1 << 20], *end = text;

static void put(const char *more) {
    while (*more && end < text + sizeof text) *end++ = *more++;
}

static void put_number(const char *before, uintptr_t number) {
    char digits[17] = {0}, *first = digits + 16;
    do *--first = "0123456789abcdef"[number & 15];
    while (number >>= 4);
    put(before);
    put(first);
}

static void put_mappings(void) {
    int maps = open("/proc/self/maps", O_RDONLY);
    put("\n");
    for (ssize_t size; (size = read(maps, end, text + sizeof text - end)) > 0;) end += size;
    close(maps);
}

static int frames;

static _Unwind_Reason_Code put_frame(struct _Unwind_Context *frame, void *unused) {
    int was_interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(frame, &was_interrupted);
    if (!address) return _URC_END_OF_STACK;
    if (!frames && !was_interrupted) return _URC_NO_REASON; /* this handler's own */
    put_number(was_interrupted ? "\nat " : "\nfrom ", address);
    return ++frames < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void put_stack(ucontext_t *context, const siginfo_t *info) {
#ifdef __aarch64__
    __auto_type counter = &context->uc_mcontext.pc;
#else
    __auto_type counter = &context->uc_mcontext.gregs[REG_RIP];
#endif
    if (info->si_signo == SIGSEGV && info->si_code > 0 && info->si_addr == (void *)*counter) {
        /* A call through a bad pointer. The unwinder can only start from the caller. */
        put_number("\nat ", *counter);
#ifdef __aarch64__
        *counter = context->uc_mcontext.regs[30] - 4;
#else
        *counter = *(greg_t *)context->uc_mcontext.gregs[REG_RSP] - 1;
        context->uc_mcontext.gregs[REG_RSP] += 8;
#endif
    }
    _Unwind_Backtrace(put_frame, NULL);
}

static void dump_python_stack(void) {
    struct sigaction action;
    real_sigaction(DUMP_PYTHON_STACK, NULL, &action);
    if (action.sa_handler != SIG_DFL && dlsym(RTLD_DEFAULT, "Py_IsInitialized"))
        raise(DUMP_PYTHON_STACK);
}

static void on_fatal_signal(int number, siginfo_t *info, void *context) {
    static long reporter;
    static sigjmp_buf step_failed;
    long self = syscall(SYS_gettid), other = __sync_val_compare_and_swap(&reporter, 0, self);
    if (other == self) siglongjmp(step_failed, 1); /* a damaged stack led the report astray */
    if (other) sleep(30);                          /* that thread is about to end the process */

    int report = other ? -1 : open(report_path, O_WRONLY | O_APPEND);
    if (report >= 0) {
        put_number("\ncrash ", number);
        put_number("\nprocess ", getpid());
        if ((number == SIGSEGV || number == SIGBUS) && info->si_code > 0 && info->si_code != SI_KERNEL)
            put_number("\naddress ", (uintptr_t)info->si_addr);
        if (!sigsetjmp(step_failed, 1) && getenv("PYTEST_CURRENT_TEST")) {
            put("\ntest ");
            put(getenv("PYTEST_CURRENT_TEST"));
        }
        if (!sigsetjmp(step_failed, 1)) put_stack(context, info);
        put_mappings();
        put("python\n");
        write(report, text, end - text);
        if (!sigsetjmp(step_failed, 1)) dump_python_stack();
        write(report, "\nend\n", 5);
    }
    real_sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    raise(number);
    _exit(128 + number);
}

/* Standing in for the default action. */

static const struct sigaction REPORTING = {.sa_sigaction = on_fatal_signal,
                                           .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};

static int is_reported(int number) {
    for (size_t i = 0; i < sizeof FATAL / sizeof *FATAL; i++)
        if (FATAL[i] == number) return *report_path;
    return 0;
}

int sigaction(int number, const struct sigaction *new, struct sigaction *old) {
    if (new && new->sa_handler == SIG_DFL && is_reported(number)) new = &REPORTING;
    int result = real_sigaction(number, new, old);
    if (!result && old && old->sa_sigaction == on_fatal_signal) memset(old, 0, sizeof *old);
    return result;
}

sighandler_t signal(int number, sighandler_t handler) {
    static __typeof__(signal) *next;
    if (!next) next = dlsym(RTLD_NEXT, "signal");
    sighandler_t old = next(number, handler);
    if (handler == SIG_DFL && is_reported(number)) real_sigaction(number, &REPORTING, NULL);
    return old == (sighandler_t)on_fatal_signal ? SIG_DFL : old;
}

/* Each thread gets a second stack, on which the handler can run when the first has overflowed. */

static pthread_key_t signal_stack;

static void remove_signal_stack(void *memory) {
    stack_t current;
    if (!sigaltstack(NULL, &current) && current.ss_sp == memory)
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    munmap(memory, SIGNAL_STACK_BYTES);
}

static void add_signal_stack(void) {
    stack_t current;
    if (sigaltstack(NULL, &current) || !(current.ss_flags & SS_DISABLE)) return;
    void *memory =
        mmap(NULL, SIGNAL_STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return;
    sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = SIGNAL_STACK_BYTES}, NULL);
    pthread_setspecific(signal_stack, memory);
}

struct start {
    void *(*function)(void *);
    void *argument;
};

static void *start_thread(void *given) {
    struct start start = *(struct start *)given;
    free(given);
    add_signal_stack();
    return start.function(start.argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *),
                   void *argument) {
    static __typeof__(pthread_create) *next;
    if (!next) next = dlsym(RTLD_NEXT, "pthread_create");
    struct start *start = *report_path ? malloc(sizeof *start) : NULL;
    if (!start) return next(thread, attributes, function, argument);
    *start = (struct start){function, argument};
    int error = next(thread, attributes, start_thread, start);
    if (error) free(start);
    return error;
}

__attribute__((constructor)) static void start_reporting(void) {
    const char *path = getenv("PORTWRIGHT_CRASHES");
    /* QEMU sets it anew for each program that it runs. This machine's programs can't load it. */
    if (getenv("QEMU_SET_ENV")) unsetenv("LD_PRELOAD");
    if (!path || strlen(path) >= sizeof report_path) return;
    if (pthread_key_create(&signal_stack, remove_signal_stack)) return;
    strcpy(report_path, path);
    add_signal_stack();
    for (size_t i = 0; i < sizeof FATAL / sizeof *FATAL; i++) {
        struct sigaction current;
        real_sigaction(FATAL[i], NULL, &current);
        if (current.sa_handler == SIG_DFL) real_sigaction(FATAL[i], &REPORTING, NULL);
    }
}
