/* strict.dll: makes Wine refuse what Windows refuses.
 *
 * launch.exe loads it, and each process that has it passes it on to the processes that it starts.
 * A Linux program is then not started, and a crash always ends the process. With TESTING defined,
 * for the code that is being tested, addresses, paths and the heap are also as on Windows. */
#include <string.h>
#include <wchar.h>
#include <windows.h>
#include <winternl.h>

#define STATUS_NOT_MZ ((NTSTATUS)0xC000012F)
#define STATUS_PATH_NOT_FOUND ((NTSTATUS)0xC000003A)
#define STATUS_CORRUPT_HEAP 0xC0000374
#define EXCEPTION_WINE_STUB 0x80000100
#define PAGE 0x1000
#define VIEW_UNMAP 2

#define MODULES (&NtCurrentTeb()->ProcessEnvironmentBlock->Ldr->InMemoryOrderModuleList)
#define MODULE_AT(link) CONTAINING_RECORD(link, LDR_DATA_TABLE_ENTRY, InMemoryOrderLinks)
#define FOR_EACH_MODULE(module)                                                                    \
    for (LDR_DATA_TABLE_ENTRY *module = MODULE_AT(MODULES->Flink); module != MODULE_AT(MODULES);   \
         module = MODULE_AT(module->InMemoryOrderLinks.Flink))

static wchar_t own_path[MAX_PATH];

static void *from_ntdll(const char *name) {
    return GetProcAddress(GetModuleHandleW(L"ntdll"), name);
}

static IMAGE_NT_HEADERS *headers_of(void *module) {
    return (IMAGE_NT_HEADERS *)((char *)module + ((IMAGE_DOS_HEADER *)module)->e_lfanew);
}

/* Points a module's imports of one function at another. Returns whether it had any. */
static BOOL redirect(HMODULE module, const char *name, void *replacement) {
    char *base = (char *)module;
    DWORD table = headers_of(base)->OptionalHeader.DataDirectory[1].VirtualAddress, old;
    BOOL found = FALSE;
    for (IMAGE_IMPORT_DESCRIPTOR *dll = (void *)(base + table); table && dll->Name; dll++) {
        ULONG_PTR *entry = (ULONG_PTR *)(base + dll->OriginalFirstThunk);
        void **slot = (void **)(base + dll->FirstThunk);
        for (; dll->OriginalFirstThunk && *entry; entry++, slot++) {
            if (IMAGE_SNAP_BY_ORDINAL(*entry) || strcmp(base + *entry + 2, name)) continue;
            VirtualProtect(slot, sizeof *slot, PAGE_READWRITE, &old);
            *slot = replacement;
            VirtualProtect(slot, sizeof *slot, old, &old);
            found = TRUE;
        }
    }
    return found;
}

/* Crashes. Wine would start a debugger, which takes the heap's lock and so can wait for ever.
 * Nothing here allocates or takes a lock. */

static char *append(char *end, const char *text) {
    for (int room = 200; *text && room; room--) *end++ = *text++;
    return end;
}

static char *append_hex(char *end, ULONG_PTR number) {
    int shift = 60;
    while (shift && !(number >> shift)) shift -= 4;
    for (end = append(end, "0x"); shift >= 0; shift -= 4)
        *end++ = "0123456789abcdef"[number >> shift & 15];
    return end;
}

static char *append_place(char *end, char *address) {
    FOR_EACH_MODULE(module) {
        ULONG_PTR offset = address - (char *)module->DllBase;
        if (offset >= headers_of(module->DllBase)->OptionalHeader.SizeOfImage) continue;
        const wchar_t *name = module->FullDllName.Buffer, *last = wcsrchr(name, '\\');
        name = last ? last + 1 : name;
        for (int room = 200; *name && room; name++, room--) *end++ = *name < 128 ? *name : '?';
        return append_hex(append(end, "+"), offset);
    }
    return append_hex(end, (ULONG_PTR)address);
}

#ifdef TESTING
#include "crash_reporter.h"
#else
#define report_crash(record, context)
#endif

/* runners/wine/runner.py reads these lines. `context` is NULL for the caller's own. */
static void die(const EXCEPTION_RECORD *record, const CONTEXT *context) {
    char line[700], *end = line;
    const ULONG_PTR *details = record->ExceptionInformation;
    if (record->ExceptionCode == EXCEPTION_WINE_STUB) {
        end = append(append(end, "wine: Unimplemented function "), (const char *)details[0]);
        end = append(end, ".");
        end = details[1] >> 16 ? append(end, (const char *)details[1]) : append_hex(end, details[1]);
        end = append(end, " called");
    } else {
        end = append_hex(append(end, "portwright: crashed with status "), record->ExceptionCode);
        end = append_place(append(end, " at "), record->ExceptionAddress);
        if (record->ExceptionCode == EXCEPTION_ACCESS_VIOLATION)
            end = append_hex(append(end, ", using address "), details[1]);
    }
    end = append(end, "\n");
    DWORD written;
    WriteFile(GetStdHandle(STD_ERROR_HANDLE), line, end - line, &written, NULL);
    report_crash(record, context);
    TerminateProcess(GetCurrentProcess(), record->ExceptionCode);
}

static LONG WINAPI on_unhandled_exception(EXCEPTION_POINTERS *exception) {
    LPTOP_LEVEL_EXCEPTION_FILTER programs_own = SetUnhandledExceptionFilter(NULL);
    SetUnhandledExceptionFilter(programs_own);
    if (programs_own && programs_own(exception) == EXCEPTION_CONTINUE_EXECUTION)
        return EXCEPTION_CONTINUE_EXECUTION;
    die(exception->ExceptionRecord, exception->ContextRecord);
    return EXCEPTION_EXECUTE_HANDLER;
}

/* Wine notices a stack overflow on the last page, has no room to raise it there, and ends only
 * that thread. The others go on as if nothing had happened, or wait for it. */
static void leave_room_for_overflow(void) {
    ULONG room = 8 * PAGE;
    ULONG_PTR bottom, top;
    DWORD before;
    GetCurrentThreadStackLimits(&bottom, &top);
    void *guard = (void *)(bottom + 2 * PAGE + room);
    if (SetThreadStackGuarantee(&room))
        VirtualProtect(guard, PAGE, PAGE_READWRITE | PAGE_GUARD, &before);
}

#ifdef TESTING
#include "strict_testing.h"
#endif

/* New processes. */

static NTSTATUS(NTAPI *create_process)(HANDLE *, HANDLE *, ACCESS_MASK, ACCESS_MASK, void *, void *,
                                       ULONG, ULONG, RTL_USER_PROCESS_PARAMETERS *, void *, void *);

/* Wine hands any other file to Linux, doesn't wait for it, and reports success. */
static BOOL is_foreign(const wchar_t *path) {
    HANDLE file = CreateFileW(path, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE, NULL,
                              OPEN_EXISTING, 0, NULL);
    if (file == INVALID_HANDLE_VALUE) return FALSE; /* Wine says why */
    WORD magic = 0;
    DWORD size;
    ReadFile(file, &magic, sizeof magic, &size, NULL);
    CloseHandle(file);
    return magic != IMAGE_DOS_SIGNATURE;
}

/* Returns where another process has this DLL's path. Under QEMU, WriteProcessMemory fails. */
static void *share_own_path(HANDLE process) {
    NTSTATUS(NTAPI * map)
    (HANDLE, HANDLE, void **, ULONG_PTR, SIZE_T, void *, SIZE_T *, int, ULONG, ULONG) =
        from_ntdll("NtMapViewOfSection");
    HANDLE section = CreateFileMappingW(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE, 0, PAGE, NULL);
    void *here = section ? MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, 0) : NULL, *there = NULL;
    if (here) {
        SIZE_T size = 0;
        memcpy(here, own_path, sizeof own_path);
        UnmapViewOfFile(here);
        if (map(section, process, &there, 0, 0, NULL, &size, VIEW_UNMAP, 0, PAGE_READONLY))
            there = NULL;
    }
    if (section) CloseHandle(section);
    return there;
}

/* The new process is still suspended. It loads this DLL just before its program starts. */
static void pass_on(HANDLE process, HANDLE thread) {
    BOOL is_32_bit = FALSE;
    if (IsWow64Process(process, &is_32_bit) && is_32_bit) return;
#ifdef TESTING
    raise_addresses(process, thread);
#endif
    void *path = share_own_path(process);
    if (path)
        QueueUserAPC((PAPCFUNC)GetProcAddress(GetModuleHandleW(L"kernelbase"), "LoadLibraryW"),
                     thread, (ULONG_PTR)path);
}

static NTSTATUS NTAPI on_create_process(HANDLE *process, HANDLE *thread, ACCESS_MASK process_access,
                                        ACCESS_MASK thread_access, void *process_attributes,
                                        void *thread_attributes, ULONG process_flags,
                                        ULONG thread_flags, RTL_USER_PROCESS_PARAMETERS *parameters,
                                        void *info, void *attributes) {
    if (is_foreign(parameters->ImagePathName.Buffer)) return STATUS_NOT_MZ;
    NTSTATUS status =
        create_process(process, thread, process_access, thread_access, process_attributes,
                       thread_attributes, process_flags, thread_flags, parameters, info, attributes);
    if (!status && !*process) return STATUS_NOT_MZ;
    if (!status) pass_on(*process, *thread);
    return status;
}

/* Loading fails if this Wine is built otherwise, so that no test runs unchecked. */
BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *reserved) {
    if (reason == DLL_PROCESS_ATTACH || reason == DLL_THREAD_ATTACH) leave_room_for_overflow();
    if (reason != DLL_PROCESS_ATTACH) return TRUE;
    void(NTAPI * set_filter)(void *) = from_ntdll("RtlSetUnhandledExceptionFilter");
    create_process = from_ntdll("NtCreateUserProcess");
    if (!set_filter || !GetModuleFileNameW(self, own_path, MAX_PATH)) return FALSE;
    set_filter(on_unhandled_exception);
#ifdef TESTING
    if (!check_as_windows_does()) return FALSE;
#endif
    return redirect(GetModuleHandleW(L"kernelbase"), "NtCreateUserProcess", on_create_process);
}
