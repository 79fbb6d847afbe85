/* Stands in for cl.exe, cc.exe and the rest. Wine can start a Linux program but can't wait for
 * it, so this sends its call to Portwright over a loopback socket. server.py has the protocol. */
#include <winsock2.h>

#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

enum { SECRET_BYTES = 64, CHUNK = 65536, LONGEST_PATH = 32768 };

static SOCKET server;

static void fail(const char *why) {
    fprintf(stderr, "portwright: %s\n", why);
    exit(125);
}

static int send_all(const void *data, size_t size) {
    for (const char *next = data; size;) {
        int sent = send(server, next, (int)size, 0);
        if (sent <= 0) return 0;
        next += sent;
        size -= sent;
    }
    return 1;
}

static void send_field(const wchar_t *text) {
    UINT32 size = (UINT32)(wcslen(text) * sizeof *text);
    send_all(&size, sizeof size);
    send_all(text, size);
}

static void receive(void *data, size_t size) {
    for (char *next = data; size;) {
        int got = recv(server, next, (int)size, 0);
        if (got <= 0) fail("the compile server refused this call, or has closed");
        next += got;
        size -= got;
    }
}

static DWORD WINAPI send_input(void *unused) {
    static char chunk[CHUNK];
    DWORD size;
    while (ReadFile(GetStdHandle(STD_INPUT_HANDLE), chunk, CHUNK, &size, NULL) && size)
        if (!send_all(chunk, size)) break;
    shutdown(server, SD_SEND);
    return 0;
}

static void connect_to_server(void) {
    const char *setting = getenv("PORTWRIGHT_COMPILE_SERVER");
    char secret[SECRET_BYTES + 1];
    unsigned short port;
    if (!setting || sscanf(setting, "%hu:%64s", &port, secret) != 2)
        fail("this tool works only inside a build, with PORTWRIGHT_COMPILE_SERVER left set");
    WSADATA winsock;
    WSAStartup(MAKEWORD(2, 2), &winsock);
    server = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (connect(server, (struct sockaddr *)&address, sizeof address))
        fail("the compile server has closed");
    BOOL on = TRUE;
    setsockopt(server, IPPROTO_TCP, TCP_NODELAY, (char *)&on, sizeof on);
    send_all(secret, SECRET_BYTES);
}

static void send_call(void) {
    static wchar_t path[LONGEST_PATH];
    GetModuleFileNameW(NULL, path, LONGEST_PATH);
    send_field(path);
    GetCurrentDirectoryW(LONGEST_PATH, path);
    send_field(path);
    send_field(GetCommandLineW());
    wchar_t *block = GetEnvironmentStringsW(), *end = block;
    while (*end) end += wcslen(end) + 1;
    UINT32 size = (UINT32)((end - block) * sizeof *block);
    send_all(&size, sizeof size);
    send_all(block, size);
}

static DWORD run_here(wchar_t *command) {
    STARTUPINFOW startup = {.cb = sizeof startup, .dwFlags = STARTF_USESTDHANDLES};
    startup.hStdInput = GetStdHandle(STD_INPUT_HANDLE);
    startup.hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE);
    startup.hStdError = GetStdHandle(STD_ERROR_HANDLE);
    PROCESS_INFORMATION child;
    DWORD code;
    closesocket(server);
    if (!CreateProcessW(NULL, command, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child))
        fail("the real tool could not be started");
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &code);
    return code;
}

int main(void) {
    connect_to_server();
    send_call();
    for (;;) {
        char kind;
        UINT32 size;
        DWORD written;
        receive(&kind, 1);
        receive(&size, sizeof size);
        void *payload = calloc(size + sizeof(wchar_t), 1);
        if (!payload) fail("out of memory");
        receive(payload, size);
        if (kind == 'x') ExitProcess(*(UINT32 *)payload);
        if (kind == 'r') ExitProcess(run_here(payload));
        if (kind == 'i')
            CreateThread(NULL, 0, send_input, NULL, 0, NULL);
        else
            WriteFile(GetStdHandle(kind == '1' ? STD_OUTPUT_HANDLE : STD_ERROR_HANDLE), payload,
                      size, &written, NULL);
        free(payload);
    }
}
