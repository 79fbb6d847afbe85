/* The first program of a prefix, for which Wine boots. Wine boots again for any program that finds
 * this event gone, as it is where no service keeps it open. */
#include <windows.h>
#include <winternl.h>

enum { NOTIFICATION_EVENT = 0 };
NTSTATUS NTAPI NtCreateEvent(HANDLE *, ACCESS_MASK, OBJECT_ATTRIBUTES *, int, BOOLEAN);

int main(void) {
    UNICODE_STRING name;
    OBJECT_ATTRIBUTES attributes;
    HANDLE event;
    RtlInitUnicodeString(&name, L"\\KernelObjects\\__wineboot_event");
    InitializeObjectAttributes(&attributes, &name, OBJ_OPENIF | OBJ_PERMANENT, NULL, NULL);
    NtCreateEvent(&event, EVENT_ALL_ACCESS, &attributes, NOTIFICATION_EVENT, TRUE);
    return 0;
}
