/* mimalloc as a program's `malloc`. Its own MIMALLOC_* variables still override the defaults. */
#define _GNU_SOURCE
#define NDEBUG 1
#define MI_DEBUG 0
#define MI_MALLOC_OVERRIDE 1
#define MI_STATS 0
#define MI_PROFILE 0
/* Each size class in use takes a whole slice, or eight. At 16 KiB and not 64, a short run fits in
 * one huge page where it would have had three to clear. Other processors may have larger pages. */
#ifdef __x86_64__
#define MI_ARENA_SLICE_SHIFT 14
#endif
/* Compiled as C, its `operator new` would abort where C++ throws `std::bad_alloc`. */
#define MI_NO_OVERRIDE_CXX 1
#define MI_NO_CXX_NEW_HANDLER 1

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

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

/* And it runs `cpuid`, which a hypervisor traps, for an answer that only its Windows build uses. */
#define DETECT_void unused_detect_cpu_features(void)
#define DETECT_ (void)0
#define _mi_detect_cpu_features(parameters) DETECT_##parameters

/* Its page map is a sparse 8 MiB, where a run would now and then clear a huge page for one entry. */
static int advise(void *start, size_t size, int advice) {
    return advice == MADV_HUGEPAGE && size < (16 << 20) ? 0 : madvise(start, size, advice);
}
#define madvise advise

#define syscall(...) CALL(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#include "static.c"
