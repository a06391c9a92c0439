/* mimalloc as a program's `malloc`. Its own MIMALLOC_* variables still override the defaults. */
#define _GNU_SOURCE
#define NDEBUG 1
#define MI_DEBUG 0
#define MI_MALLOC_OVERRIDE 1
#define MI_STATS 0
#define MI_PROFILE 0
/* Compiled as C, its `operator new` would abort where C++ throws `std::bad_alloc`. */
#define MI_NO_OVERRIDE_CXX 1
#define MI_NO_CXX_NEW_HANDLER 1

#include <stddef.h>
#include <sys/mman.h>

/* mimalloc gives small, medium and large blocks each a 32 MiB chunk of its first arena, and asks
 * for huge pages in all of them. A short run touches little of any but the first, and would spend
 * more on clearing their huge pages than it saves. So those start out with small pages. */
static int advise(void *start, size_t size, int advice) {
    static int seen_arena;
    const size_t chunk = (size_t)32 << 20, huge_page = (size_t)2 << 20;
    int result = madvise(start, size, advice);
    if (advice == MADV_HUGEPAGE && size >= 8 * chunk && !__atomic_exchange_n(&seen_arena, 1, __ATOMIC_RELAXED)) {
        for (size_t i = 1; i < 4; i++) madvise((char *)start + i * chunk, huge_page, MADV_NOHUGEPAGE);
    }
    return result;
}

#define madvise advise
#include "static.c"
