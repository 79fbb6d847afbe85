/* Starts a command as Windows would, and keeps its whole exit code: Linux has room for 8 bits of
 * it, which turns some crashes into 0.
 *
 * Its first argument is a file of NUL-ended UTF-16 strings: folder, command line, then NAME=VALUE
 * pairs. It is overwritten with two 32-bit numbers: the error in starting, and the exit code. The
 * second is the build of strict.c that the command and all its children are to get. */
#include <stdlib.h>
#include <wchar.h>
#include <windows.h>

static wchar_t *next(wchar_t *text) { return text + wcslen(text) + 1; }

int wmain(int argc, wchar_t **argv) {
    if (argc != 3) return 125;
    if (!LoadLibraryW(argv[2])) return 126;
    HANDLE file = CreateFileW(argv[1], GENERIC_READ | GENERIC_WRITE, 0, NULL, OPEN_EXISTING, 0, NULL);
    if (file == INVALID_HANDLE_VALUE) return 125;
    DWORD size = GetFileSize(file, NULL), outcome[2] = {0, 0};
    wchar_t *folder = calloc(size + 4, 1);
    if (!folder || !ReadFile(file, folder, size, &size, NULL)) return 125;
    wchar_t *command = next(folder);
    for (wchar_t *name = next(command); *name;) {
        wchar_t *after = next(name), *equals = wcschr(name, L'=');
        *equals = 0;
        SetEnvironmentVariableW(name, equals + 1);
        name = after;
    }

    STARTUPINFOW startup = {.cb = sizeof startup, .dwFlags = STARTF_USESTDHANDLES};
    startup.hStdInput = GetStdHandle(STD_INPUT_HANDLE);
    startup.hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE);
    startup.hStdError = GetStdHandle(STD_ERROR_HANDLE);
    PROCESS_INFORMATION child;
    SetErrorMode(SEM_FAILCRITICALERRORS);
    if (SetCurrentDirectoryW(folder) &&
        CreateProcessW(NULL, command, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child)) {
        WaitForSingleObject(child.hProcess, INFINITE);
        GetExitCodeProcess(child.hProcess, &outcome[1]);
    } else {
        outcome[0] = GetLastError();
    }
    SetFilePointer(file, 0, NULL, FILE_BEGIN);
    WriteFile(file, outcome, sizeof outcome, &size, NULL);
    SetEndOfFile(file);
    return 0;
}
