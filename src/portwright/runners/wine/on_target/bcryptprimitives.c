/* Every Rust program takes its random numbers from this DLL of Windows, which Wine 8 lacks. */
#include <windows.h>

BOOLEAN NTAPI SystemFunction036(void *buffer, ULONG size); /* RtlGenRandom */

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *buffer, SIZE_T size) {
    while (size) {
        ULONG chunk = size > MAXLONG ? MAXLONG : (ULONG)size;
        if (!SystemFunction036(buffer, chunk)) return FALSE;
        buffer += chunk;
        size -= chunk;
    }
    return TRUE;
}
