/* Gives ASan its options in every Python of a test, whatever is done to the environment. OPTIONS
 * and TEST_LOG are defined on the command line. On Windows this is python.exe itself, since ASan
 * must be loaded before anything is allocated. On Linux it is a library that Python needs first. */
#include <stdio.h>
#include <stdlib.h>

const char *__asan_default_options(void) { return OPTIONS; }

#ifdef _WIN32
#include <process.h>
#include <windows.h>

__declspec(dllimport) int Py_Main(int argc, wchar_t **argv);

static void *WINAPI add_handler_last(ULONG first, PVECTORED_EXCEPTION_HANDLER handler) {
    return AddVectoredExceptionHandler(0, handler);
}

/* ASan commits its shadow memory page by page, from a handler of access violations. faulthandler,
 * which pytest turns on, would put its own first and report each of them as a crash. */
static void keep_asan_handler_first(void) {
    char *python;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (void *)Py_Main, (HMODULE *)&python);
    IMAGE_NT_HEADERS *headers = (void *)(python + ((IMAGE_DOS_HEADER *)python)->e_lfanew);
    IMAGE_DATA_DIRECTORY table = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IAT];
    void **imports = (void **)(python + table.VirtualAddress);
    DWORD protection;
    VirtualProtect(imports, table.Size, PAGE_READWRITE, &protection);
    for (size_t i = 0; i < table.Size / sizeof *imports; i++)
        if (imports[i] == (void *)AddVectoredExceptionHandler) imports[i] = add_handler_last;
    VirtualProtect(imports, table.Size, protection, &protection);
}

int wmain(int argc, wchar_t **argv) {
    keep_asan_handler_first();
    return Py_Main(argc, argv);
}
#else
#include <unistd.h>
#endif

/* Notes the running test beside ASan's report, whose name also ends in the process's ID. */
void __asan_on_error(void) {
    const char *test = getenv("PYTEST_CURRENT_TEST");
    char path[sizeof TEST_LOG + 16];
    snprintf(path, sizeof path, "%s.%d", TEST_LOG, (int)getpid());
    FILE *log = test ? fopen(path, "wb") : NULL;
    if (log) {
        fputs(test, log);
        fclose(log);
    }
}
