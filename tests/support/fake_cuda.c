/* A stand-in for libcuda.so.1 that behaves as a GB10 is reported to: an allocation is real host memory outside RSS,
 * fake_nvml.c lists it, and the free memory is MemFree. It proves nothing about real hardware.
 *
 * $FAKE_CUDA changes that:
 *   contrary   an allocation is in RSS, NVML does not list it, and the free memory is MemAvailable
 *   full       there is no memory for a context
 *   hung       cuInit never returns
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_CONTEXT = 201 };
static void *const CONTEXT = (void *)0x123400005678; /* over 32 bits, to catch a caller that cuts it short */
static void *current;

static int is(const char *mode) { return getenv("FAKE_CUDA") && !strcmp(getenv("FAKE_CUDA"), mode); }

static size_t meminfo(const char *format) {
    char line[256];
    size_t kib = 0;
    FILE *f = fopen("/proc/meminfo", "r");
    while (fgets(line, sizeof line, f) && sscanf(line, format, &kib) != 1) {}
    fclose(f);
    return kib * 1024;
}

int cuInit(unsigned flags) { while (is("hung")) pause(); return OK; }
int cuDeviceGet(int *device, int ordinal) { *device = 0; return OK; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = CONTEXT; return is("full") ? OUT_OF_MEMORY : OK; }
int cuCtxSetCurrent(void *context) { current = context; return OK; }
int cuCtxSynchronize(void) { return OK; }

int cuGetErrorName(int code, const char **name) {
    *name = code == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : NULL;
    return *name ? OK : INVALID_VALUE;
}

int cuMemGetInfo_v2(size_t *free, size_t *total) {
    *free = meminfo(is("contrary") ? "MemAvailable: %zu" : "MemFree: %zu");
    *total = meminfo("MemTotal: %zu");
    return current == CONTEXT ? OK : INVALID_CONTEXT;
}

int cuMemAlloc_v2(unsigned long long *address, size_t size) {
    if (is("contrary")) return (*address = (unsigned long long)malloc(size)) ? OK : OUT_OF_MEMORY;
    if (posix_fallocate(memfd_create("cuda", 0), 0, size)) return OUT_OF_MEMORY;
    char path[4096];
    snprintf(path, sizeof path, "%s/processes", getenv("FAKE_NVML"));
    FILE *f = fopen(path, "a");
    fprintf(f, "%d %zu\n", getpid(), size);
    fclose(f);
    return OK;
}

int cuMemsetD8_v2(unsigned long long address, unsigned char value, size_t size) {
    if (is("contrary")) memset((void *)address, value, size);
    return OK;
}
