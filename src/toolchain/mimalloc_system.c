/* Stands in for mimalloc's `prim/prim.c`, which makes its system calls. */
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mimalloc.h"
#include "mimalloc/heap/process.h"
#include "mimalloc/prim/prim.h"

#define NODES "/sys/devices/system/node/node"

/* A short run feels mimalloc's start-up. It asks for five NUMA nodes where one answer would do. */
static long call(long number, long a, long b, long c, long d, long e, long f) {
    static int has_one_node;
#ifdef SYS_access
    if (number == SYS_access && strncmp((const char *)a, NODES, sizeof NODES - 1) == 0) {
        if (has_one_node) return -1;
        long result = syscall(number, a, b);
        has_one_node = result != 0 && strcmp((const char *)a, NODES "1") == 0;
        return result;
    }
#endif
    return syscall(number, a, b, c, d, e, f);
}
#define CALL(number, a, b, c, d, e, f, ...) call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define syscall(...) CALL(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* Its page map is a sparse 8 MiB, where a run would now and then clear a huge page for one entry. */
static int advise(void *start, size_t size, int advice) {
    return advice == MADV_HUGEPAGE && size < (16 << 20) ? 0 : madvise(start, size, advice);
}
#define madvise advise

#define _mi_auto_process_init() (pgoforge_uses_libc() ? (void)0 : _mi_auto_process_init())
#define _mi_auto_process_done() (pgoforge_uses_libc() ? (void)0 : _mi_auto_process_done())

#include "prim/prim.c"

/* gcc calls this where the processor may lack the instruction, and a C++ link would take it from
 * libgcc_s, which the program may not have needed. */
#ifdef __x86_64__
__attribute__((weak, visibility("hidden"))) int __popcountdi2(unsigned long bits) {
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}
#endif
