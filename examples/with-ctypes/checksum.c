#include <stdint.h>
#include <zlib.h>

#ifdef _WIN32
__declspec(dllexport)
#endif
uint32_t checksum(const unsigned char *data, uint32_t size) { return crc32(0, data, size); }
