#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

long address(void *pointer) { return (long)pointer; }
FILE *open_log(void) { return fopen("/tmp/demo.log", "w"); }
void start_two(void) {
    fork();
    fork();
}
