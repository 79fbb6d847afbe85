/* The part of testing.dll that appends a report of each crash to C:\portwright\crashes.
 * runners/crash_reports.py describes the report. Nothing here allocates. */

#define MAX_FRAMES 256
#define MAX_CAUGHT 20
#define STATUS_FAST_FAIL 0xC0000409
#define ABORT_EXIT_CODE 3
/* Python's faulthandler writes its stack for any exception with the severity of an error. */
#define DUMP_PYTHON_STACK 0xE0505753

#ifdef __aarch64__
#define COUNTER(context) (context)->Pc
#else
#define COUNTER(context) (context)->Rip
#endif

static HANDLE report_file = INVALID_HANDLE_VALUE;
static char report[1 << 18], *report_end = report;

static void put(const char *text) { report_end = append(report_end, text); }

static void put_number(const char *before, ULONG_PTR number) {
    report_end = append_hex(append(report_end, before), number);
}

static void put_wide(const wchar_t *text, int length) {
    report_end += WideCharToMultiByte(CP_UTF8, 0, text, length, report_end, 4096, NULL, NULL);
}

static BOOL has_room(void) { return report_end + 8192 < report + sizeof report; }

/* Returns the address of the function that a frame is in, or 0 if it has no unwind data. */
static ULONG_PTR function_of(const CONTEXT *frame, BOOL is_call) {
    ULONG_PTR base; /* a call that never returns may be its function's last instruction */
    PRUNTIME_FUNCTION function = RtlLookupFunctionEntry(COUNTER(frame) - is_call, &base, NULL);
    return function ? base + function->BeginAddress : 0;
}

/* Turns a frame into its caller's. Only the innermost may be a function without unwind data. */
static BOOL unwind(CONTEXT *frame, BOOL is_innermost) {
    ULONG_PTR base, establisher;
    void *data;
    PRUNTIME_FUNCTION function = RtlLookupFunctionEntry(COUNTER(frame), &base, NULL);
    if (function) {
        RtlVirtualUnwind(0, base, COUNTER(frame), function, frame, &data, &establisher, NULL);
    } else if (is_innermost) {
#ifdef __aarch64__
        frame->Pc = frame->Lr;
#else
        frame->Rip = *(ULONG_PTR *)frame->Rsp;
        frame->Rsp += 8;
#endif
    } else {
        return FALSE;
    }
    return COUNTER(frame) != 0;
}

static void put_stack(const CONTEXT *innermost) {
    static CONTEXT frame; /* there may be little stack left */
    frame = *innermost;
    for (int depth = 0; depth < MAX_FRAMES; depth++) {
        put_number(depth ? "\nfrom " : "\nat ", COUNTER(&frame));
        put_number(" ", function_of(&frame, depth > 0));
        if (!unwind(&frame, !depth)) break;
    }
}

static void put_modules(void) {
    FOR_EACH_MODULE(module) {
        ULONG_PTR base = (ULONG_PTR)module->DllBase;
        if (!has_room()) break;
        put_number("\nmodule ", base);
        put_number(" ", base + headers_of(module->DllBase)->OptionalHeader.SizeOfImage);
        put(" ");
        put_wide(module->FullDllName.Buffer, module->FullDllName.Length / sizeof(wchar_t));
    }
}

static void put_test(void) {
    static wchar_t test[1024];
    DWORD length = GetEnvironmentVariableW(L"PYTEST_CURRENT_TEST", test, ARRAYSIZE(test));
    if (!length || length >= ARRAYSIZE(test)) return;
    put("\ntest ");
    put_wide(test, length);
}

static void dump_python_stack(void) { RaiseException(DUMP_PYTHON_STACK, 0, 0, NULL); }

static LONG writer; /* the thread that is writing a report */

static BOOL is_writing_report(void) { return writer == GetCurrentThreadId(); }

/* `context` is that of the exception, or NULL for the caller's own. */
static void write_report(const EXCEPTION_RECORD *record, const CONTEXT *context, BOOL is_fatal) {
    static CONTEXT own;
    LONG other; /* after a fatal report, other threads wait here for the process to end */
    for (int waited = 0; (other = InterlockedCompareExchange(&writer, GetCurrentThreadId(), 0));) {
        if (other == GetCurrentThreadId() || waited++ == 3000) return;
        Sleep(10);
    }
    if (!context) RtlCaptureContext(&own);
    report_end = report;
    put_number("\ncrash ", record->ExceptionCode);
    if (!is_fatal) put("\ncaught");
    if (record->ExceptionCode == EXCEPTION_ACCESS_VIOLATION)
        put_number("\naddress ", record->ExceptionInformation[1]);
    put_test();
    __try { /* a damaged stack may lead the walk astray */
        put_stack(context ? context : &own);
    } __except (1) {
    }
    put_modules();
    put("\npython\n");
    DWORD written;
    WriteFile(report_file, report, report_end - report, &written, NULL);
    __try {
        if (!IsDebuggerPresent()) dump_python_stack();
    } __except (1) {
    }
    WriteFile(report_file, "\nend\n", 5, &written, NULL);
    if (!is_fatal) InterlockedExchange(&writer, 0);
}

static void report_crash(const EXCEPTION_RECORD *record, const CONTEXT *context) {
    write_report(record, context, TRUE);
}

/* ctypes turns an access violation into an OSError, which has no native stack. Whether it is ctypes
 * that catches one is not known yet, so the reader compares the report with Python's message. */
static void report_for_ctypes(const EXCEPTION_POINTERS *exception) {
    static LONG count; /* a runtime such as Java's may cause them all the time */
    if (count >= MAX_CAUGHT) return;
    BOOL has_ctypes = FALSE;
    FOR_EACH_MODULE(module) has_ctypes |= wcsstr(module->FullDllName.Buffer, L"\\_ctypes.") != NULL;
    if (has_ctypes && InterlockedIncrement(&count) <= MAX_CAUGHT) {
        DWORD error = GetLastError();
        write_report(exception->ExceptionRecord, exception->ContextRecord, FALSE);
        SetLastError(error);
    }
}

/* abort() raises no exception. It ends in one of two ways, and the next two functions see each. */

/* Microsoft's C runtime asks this just before it ends a process that aborted, passed it an invalid
 * argument, or overran a buffer on the stack. */
static BOOL WINAPI on_feature_query(DWORD feature) {
    if (feature == PF_FASTFAIL_AVAILABLE)
        report_crash(&(EXCEPTION_RECORD){.ExceptionCode = STATUS_FAST_FAIL}, NULL);
    return IsProcessorFeaturePresent(feature);
}

static BOOL is_within_abort(void) {
    HMODULE runtime = GetModuleHandleW(L"ucrtbase");
    ULONG_PTR abort = runtime ? (ULONG_PTR)GetProcAddress(runtime, "abort") : 0;
    CONTEXT frame;
    RtlCaptureContext(&frame);
    for (int depth = 0; abort && depth < 32 && unwind(&frame, FALSE); depth++)
        if (function_of(&frame, TRUE) == abort) return TRUE;
    return FALSE;
}

/* Wine's C runtime exits with an ordinary code, and so does Microsoft's after a handler of SIGABRT
 * has raised it again. */
static void report_if_aborting(ULONG code) {
    if (code == ABORT_EXIT_CODE && is_within_abort())
        report_crash(&(EXCEPTION_RECORD){.ExceptionCode = code}, NULL);
}

static void start_reporting(void) {
    report_file = CreateFileW(L"C:\\portwright\\crashes", FILE_APPEND_DATA,
                              FILE_SHARE_READ | FILE_SHARE_WRITE, NULL, OPEN_ALWAYS, 0, NULL);
    HMODULE runtime = GetModuleHandleW(L"ucrtbase");
    if (runtime) redirect(runtime, "IsProcessorFeaturePresent", on_feature_query);
}
