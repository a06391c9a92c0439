/* Settings for the Boehm collector, applied when the program starts it. The user's GC_* variables
 * come first. HEAP is in MiB, and 0 for HEAP or MARKERS keeps the collector's own choice. */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

void __real_GC_init(void);
int GC_expand_hp(size_t bytes);
size_t GC_get_heap_size(void);
void GC_set_free_space_divisor(size_t divisor);
__attribute__((weak)) void GC_set_markers_count(unsigned count);
extern void *GC_least_plausible_heap_addr, *GC_greatest_plausible_heap_addr;

static size_t least(size_t one, size_t other) { return other && other < one ? other : one; }

static size_t number_in(const char *path) {
    char text[32] = "";
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(text, sizeof text, file)) text[0] = 0;
        fclose(file);
    }
    return (size_t)atoll(text);
}

/* The memory that this process can count on, in a container too. */
static size_t room(void) {
    struct rlimit limit;
    size_t bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    bytes = least(bytes, number_in("/sys/fs/cgroup/memory.max"));
    bytes = least(bytes, number_in("/sys/fs/cgroup/memory/memory.limit_in_bytes"));
    if (getrlimit(RLIMIT_AS, &limit) == 0) bytes = least(bytes, limit.rlim_cur);
    if (getrlimit(RLIMIT_DATA, &limit) == 0) bytes = least(bytes, limit.rlim_cur);
    return bytes;
}

void __wrap_GC_init(void) {
    static int started;
    if (started++) {
        __real_GC_init();
        return;
    }
    size_t share = room() / 8, heap = least((size_t)HEAP << 20, share);
    /* A lower divisor trades memory for time, which a small container cannot afford. */
    if (share >= (size_t)128 << 20 && !getenv("GC_FREE_SPACE_DIVISOR")) GC_set_free_space_divisor(DIVISOR);
    if (MARKERS && GC_set_markers_count && !getenv("GC_MARKERS")) GC_set_markers_count(MARKERS);
    __real_GC_init();
    if (heap > GC_get_heap_size() && !getenv("GC_INITIAL_HEAP_SIZE") && GC_expand_hp(heap - GC_get_heap_size()) &&
        HUGE_PAGES) {
        /* This saves a fifth of a short run, or triples it under a host that takes free huge pages back.
         * Holes in the range do no harm. */
        uintptr_t start = (uintptr_t)GC_least_plausible_heap_addr & ~(uintptr_t)0xffff;
        madvise((void *)start, (uintptr_t)GC_greatest_plausible_heap_addr - start, MADV_HUGEPAGE);
    }
}
