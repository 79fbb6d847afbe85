/* The part of strict.dll that only tested code gets. */

/* Addresses. Windows gives a program that is marked for it no memory below 4 GB. Wine starts
 * there, where an address survives being cut to 32 bits. */

#define FOUR_GB 0x100000000ull
#define GRANULE 0x10000
enum { IMAGE_BASE_IN_PEB = 0x10, STACK_ALLOCATION_IN_TEB = 0x1478 };

static BOOL read_from(HANDLE process, const void *address, void *value, SIZE_T size) {
    return ReadProcessMemory(process, address, value, size, NULL);
}

static BOOL wants_high_addresses(HANDLE process) {
    PROCESS_BASIC_INFORMATION info;
    char *image;
    IMAGE_DOS_HEADER start;
    IMAGE_NT_HEADERS headers;
    return !NtQueryInformationProcess(process, ProcessBasicInformation, &info, sizeof info, NULL) &&
           read_from(process, (char *)info.PebBaseAddress + IMAGE_BASE_IN_PEB, &image, 8) &&
           read_from(process, image, &start, sizeof start) &&
           read_from(process, image + start.e_lfanew, &headers, sizeof headers) &&
           headers.OptionalHeader.DllCharacteristics & IMAGE_DLLCHARACTERISTICS_HIGH_ENTROPY_VA;
}

/* Wine 8 has yet to load two of its own DLLs, which must lie where they do in every process. */
static void reserve(HANDLE process, ULONG_PTR start, ULONG_PTR end) {
    static const wchar_t *const OWN[] = {L"kernelbase", L"kernel32"};
    start = (start + GRANULE - 1) / GRANULE * GRANULE;
    if (start >= end) return;
    for (int i = 0; i < ARRAYSIZE(OWN); i++) {
        HMODULE module = GetModuleHandleW(OWN[i]);
        ULONG_PTR base = (ULONG_PTR)module;
        if (base >= start && base < end) {
            reserve(process, start, base);
            reserve(process, base + headers_of(module)->OptionalHeader.SizeOfImage, end);
            return;
        }
    }
    VirtualAllocEx(process, (void *)start, end - start, MEM_RESERVE, PAGE_NOACCESS);
}

/* The first thread has its stack already, but has put nothing on it. */
static void move_stack(HANDLE process, HANDLE thread) {
    struct {
        NTSTATUS exit_status;
        char *teb;
        void *others[4];
    } info;
    NT_TIB tib;
    char *old, *new;
    DWORD before;
    CONTEXT context = {.ContextFlags = CONTEXT_CONTROL};
    if (NtQueryInformationThread(thread, 0, &info, sizeof info, NULL) ||
        !read_from(process, info.teb, &tib, sizeof tib) || (ULONG_PTR)tib.StackBase > FOUR_GB ||
        !read_from(process, info.teb + STACK_ALLOCATION_IN_TEB, &old, sizeof old) ||
        !GetThreadContext(thread, &context))
        return;
    SIZE_T size = (char *)tib.StackBase - old;
    if (!(new = VirtualAllocEx(process, NULL, size, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE)))
        return;
    VirtualProtectEx(process, new, PAGE, PAGE_NOACCESS, &before);
    VirtualProtectEx(process, new + PAGE, PAGE, PAGE_READWRITE | PAGE_GUARD, &before);
    tib.StackBase = new + size;
    tib.StackLimit = new + 2 * PAGE;
#ifdef __aarch64__
    context.Sp += new - old;
#else
    context.Rsp += new - old;
#endif
    if (!SetThreadContext(thread, &context)) return;
    WriteProcessMemory(process, info.teb, &tib, sizeof tib, NULL);
    WriteProcessMemory(process, info.teb + STACK_ALLOCATION_IN_TEB, &new, sizeof new, NULL);
}

/* This is done from outside, before the process makes its heap. */
static void raise_addresses(HANDLE process, HANDLE thread) {
    if (!wants_high_addresses(process)) return;
    MEMORY_BASIC_INFORMATION region;
    ULONG_PTR start = GRANULE;
    while (start < FOUR_GB && VirtualQueryEx(process, (void *)start, &region, sizeof region)) {
        ULONG_PTR end = min((ULONG_PTR)region.BaseAddress + region.RegionSize, FOUR_GB);
        if (region.State == MEM_FREE) reserve(process, start, end);
        start = end;
    }
    move_stack(process, thread);
}

/* Paths. */

static NTSTATUS(NTAPI *to_nt_path)(const wchar_t *, UNICODE_STRING *, wchar_t **, void *);
static ULONG(NTAPI *device_in_name)(const wchar_t *);

/* Lines that start with - for a folder that only Linux has, or + for a path that the user named. */
static wchar_t linux_paths[16384];

static BOOL is_separator(wchar_t c) { return c == '/' || c == '\\'; }

/* Whether a path is `folder`, or lies in it. */
static BOOL is_within(const wchar_t *path, const wchar_t *folder) {
    for (; *folder; path++, folder++)
        if (*path != *folder && !(is_separator(*path) && is_separator(*folder))) return FALSE;
    return !*path || is_separator(*path);
}

/* Wine looks for /dev/null or /tmp/x on Linux. */
static BOOL is_only_on_linux(const wchar_t *path) {
    BOOL hidden = FALSE;
    for (const wchar_t *line = linux_paths; *line; line += wcslen(line) + 1) {
        if (*line == '+' && (is_within(path, line + 1) || is_within(line + 1, path))) return FALSE;
        hidden |= *line == '-' && is_within(path, line + 1);
    }
    return hidden;
}

/* Wine connects AUX and COM1 to this machine's serial port, so that a file of that name opens. */
static BOOL names_a_port(const wchar_t *path) {
    ULONG found = device_in_name(path); /* an offset and a length, in bytes */
    const wchar_t *name = path + HIWORD(found) / 2;
    return found && (!_wcsnicmp(name, L"aux", 3) || !_wcsnicmp(name, L"com", 3));
}

static NTSTATUS NTAPI on_path(const wchar_t *path, UNICODE_STRING *result, wchar_t **file,
                              void *relative) {
    if (!path || (is_separator(path[0]) && (is_separator(path[1]) || path[1] == '?')))
        return to_nt_path(path, result, file, relative); /* \\?\ lifts the limits */
    wchar_t on_c[MAX_PATH + 2] = L"C:";
    if (is_separator(path[0]) && wcslen(path) < MAX_PATH && is_only_on_linux(path))
        path = wcscat(on_c, path);
    DWORD error = GetLastError(), size = GetFullPathNameW(path, 0, NULL, NULL);
    SetLastError(error);
    if (size > MAX_PATH || names_a_port(path)) return STATUS_PATH_NOT_FOUND;
    return to_nt_path(path, result, file, relative);
}

static BOOLEAN NTAPI on_path_without_status(const wchar_t *path, UNICODE_STRING *result,
                                            wchar_t **file, void *relative) {
    return !on_path(path, result, file, relative);
}

/* Wine reports success and makes no link. Windows refuses an ordinary user. */
static BOOLEAN WINAPI on_symbolic_link(const void *link, const void *target, DWORD flags) {
    SetLastError(ERROR_PRIVILEGE_NOT_HELD);
    return FALSE;
}

/* Faults that Wine survives. */

/* Windows ends a process that frees a block twice, or one that did not come from malloc. */
static BOOL WINAPI on_free(HANDLE heap, DWORD flags, void *block) {
    if (!HeapFree(heap, flags, block) && block) {
        void *caller = __builtin_return_address(0);
        die(&(EXCEPTION_RECORD){.ExceptionCode = STATUS_CORRUPT_HEAP, .ExceptionAddress = caller},
            NULL);
    }
    return TRUE;
}

static void(NTAPI *exit_process)(ULONG);
static BOOLEAN(NTAPI *is_exiting)(void);

static void die_of(const EXCEPTION_POINTERS *exception) {
    die(exception->ExceptionRecord, exception->ContextRecord);
}

/* At exit, Wine swallows whatever a DLL's clean-up raises, such as a static object's destructor. */
static BOOL WINAPI guarded_entry(char *module, DWORD reason, void *reserved) {
    BOOL(WINAPI * entry)(void *, DWORD, void *) =
        (void *)(module + headers_of(module)->OptionalHeader.AddressOfEntryPoint);
    __try {
        return entry(module, reason, reserved);
    } __except (die_of(_exception_info()), 1) {
        return FALSE;
    }
}

static void NTAPI on_exit(ULONG code) {
    report_if_aborting(code);
    FOR_EACH_MODULE(module) {
        void **entry = &module->Reserved3[0]; /* EntryPoint */
        if (*entry && module->DllBase != GetModuleHandleW(NULL)) *entry = guarded_entry;
    }
    exit_process(code);
}

/* It does the same around the destructors of thread-local objects, which have no such entry. */
static LONG WINAPI on_any_exception(EXCEPTION_POINTERS *exception) {
    if (exception->ExceptionRecord->ExceptionCode == EXCEPTION_ACCESS_VIOLATION) {
        if (is_exiting() && !is_writing_report()) die_of(exception);
        report_for_ctypes(exception);
    }
    return EXCEPTION_CONTINUE_SEARCH;
}

/* winedbg gives its program a new console, whose output nobody would see. It gets winedbg's own
 * streams instead, and the rest of winedbg's command line, which winedbg would quote wrongly. */
static BOOL WINAPI on_start_debuggee(const void *name, void *line, void *process_attributes,
                                     void *thread_attributes, BOOL inherits, DWORD flags,
                                     void *variables, const void *folder, void *given,
                                     PROCESS_INFORMATION *child) {
    static wchar_t command[32768];
    STARTUPINFOW startup = {.cb = sizeof startup, .dwFlags = STARTF_USESTDHANDLES};
    startup.hStdInput = GetStdHandle(STD_INPUT_HANDLE);
    startup.hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE);
    startup.hStdError = GetStdHandle(STD_ERROR_HANDLE);
    wchar_t *rest = wcsstr(GetCommandLineW(), L" --port ");
    if (!rest || !(rest = wcschr(rest + wcslen(L" --port "), ' '))) return FALSE;
    return CreateProcessW(NULL, wcscpy(command, rest + 1), NULL, NULL, TRUE,
                          flags & ~CREATE_NEW_CONSOLE, NULL, NULL, &startup, child);
}

static void share_streams_if_debugger(void) {
    HMODULE program = GetModuleHandleW(NULL);
    if (program != GetModuleHandleW(L"winedbg.exe")) return;
    redirect(program, "CreateProcessA", on_start_debuggee);
    redirect(program, "CreateProcessW", on_start_debuggee);
}

static BOOL check_as_windows_does(void) {
    HANDLE file = CreateFileW(L"C:\\portwright\\linux-paths", GENERIC_READ, FILE_SHARE_READ, NULL,
                              OPEN_EXISTING, 0, NULL);
    DWORD size;
    ReadFile(file, linux_paths, sizeof linux_paths - 2 * sizeof(wchar_t), &size, NULL);
    CloseHandle(file);
    to_nt_path = from_ntdll("RtlDosPathNameToNtPathName_U_WithStatus");
    device_in_name = from_ntdll("RtlIsDosDeviceName_U");
    is_exiting = from_ntdll("RtlDllShutdownInProgress");
    exit_process = from_ntdll("RtlExitUserProcess");
    if (!to_nt_path || !device_in_name || !is_exiting) return FALSE;

    start_reporting();
    share_streams_if_debugger();
    BOOL checks_paths = FALSE, checks_exit = FALSE;
    FOR_EACH_MODULE(loaded) {
        HMODULE module = loaded->DllBase;
        if (module == GetModuleHandleW(L"kernelbase") || module == GetModuleHandleW(L"kernel32")) {
            checks_exit |= redirect(module, "RtlExitUserProcess", on_exit);
            redirect(module, "RtlDosPathNameToNtPathName_U_WithStatus", on_path);
            checks_paths |= redirect(module, "RtlDosPathNameToNtPathName_U", on_path_without_status);
        } else {
            redirect(module, "CreateSymbolicLinkW", on_symbolic_link);
        }
    }
    HMODULE runtime = GetModuleHandleW(L"ucrtbase");
    if (runtime) redirect(runtime, "HeapFree", on_free);
    return checks_paths && checks_exit && AddVectoredExceptionHandler(FALSE, on_any_exception);
}
