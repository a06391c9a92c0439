/* Keeps the small anonymous mappings that a program gives back, and hands them out again zeroed. A
 * program whose own allocator goes straight to `mmap` otherwise pays the kernel for every one.
 *
 * No caller ever waits: one that finds the pool busy goes to the kernel, so forks and signal handlers
 * are safe. Once the program changes how any pooled page is mapped, the pool hands out no more. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, PAGES = 2048, LARGEST = 256, HUGE_PAGE = 2 << 20 };

void *__real_mmap(void *, size_t, int, int, int, off_t);
void *__real_mremap(void *, size_t, size_t, int, ...);
int __real_munmap(void *, size_t);
int __real_mprotect(void *, size_t, int);
int __real_madvise(void *, size_t, int);

static char *pool;
static unsigned char taken[PAGES], busy, closed;
/* Pages from this one on have never been handed out. */
static size_t dirty;

static int enter(void) { return !__atomic_load_n(&closed, __ATOMIC_ACQUIRE) && !__atomic_test_and_set(&busy, __ATOMIC_ACQUIRE); }
static void leave(void) { __atomic_clear(&busy, __ATOMIC_RELEASE); }
static size_t pages(size_t bytes) { return bytes / PAGE + (bytes % PAGE != 0); }

static int touches(void *address, size_t bytes) {
    uintptr_t start = (uintptr_t)__atomic_load_n(&pool, __ATOMIC_ACQUIRE), at = (uintptr_t)address;
    return start && at < start + PAGES * PAGE && at + bytes > start;
}

static void close_if_touched(void *address, size_t bytes) {
    if (touches(address, bytes)) __atomic_store_n(&closed, 1, __ATOMIC_RELEASE);
}

/* The number of its first page, if the range is whole pages of the pool. */
static long place(void *address, size_t bytes) {
    size_t offset = (uintptr_t)address - (uintptr_t)pool;
    int is_inside = bytes && touches(address, bytes) && offset % PAGE == 0 && offset / PAGE + pages(bytes) <= PAGES;
    return is_inside ? (long)(offset / PAGE) : -1;
}

static void take(size_t first, size_t count) {
    size_t end = first + count;
    memset(taken + first, 1, count);
    if (first < dirty) memset(pool + first * PAGE, 0, ((end < dirty ? end : dirty) - first) * PAGE);
    if (end > dirty) dirty = end;
}

static void *from_pool(size_t count) {
    if (!pool) {
        int before = errno;
        char *start = __real_mmap(NULL, PAGES * PAGE + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (start == MAP_FAILED || getpagesize() != PAGE) return closed = 1, NULL;
        /* One fault for a huge page is far cheaper than one for each small page in it. */
        start += -(uintptr_t)start % HUGE_PAGE;
        __real_madvise(start, PAGES * PAGE, MADV_HUGEPAGE);
        errno = before;
        __atomic_store_n(&pool, start, __ATOMIC_RELEASE);
    }
    for (unsigned char *from = taken, *end = taken + PAGES; (from = memchr(from, 0, end - from)) && end - from >= (long)count;) {
        unsigned char *obstacle = memchr(from, 1, count);
        if (!obstacle) return take(from - taken, count), pool + (from - taken) * PAGE;
        from = obstacle;
    }
    return NULL;
}

void *__wrap_mmap(void *hint, size_t bytes, int protection, int flags, int file, off_t offset) {
    int is_plain = protection == (PROT_READ | PROT_WRITE) && flags == (MAP_PRIVATE | MAP_ANONYMOUS);
    if (flags & MAP_FIXED) close_if_touched(hint, bytes);
    if (is_plain && bytes && pages(bytes) <= LARGEST && enter()) {
        void *found = from_pool(pages(bytes));
        leave();
        if (found) return found;
    }
    return __real_mmap(hint, bytes, protection, flags, file, offset);
}

void *__wrap_mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("__wrap_mmap")));

int __wrap_munmap(void *address, size_t bytes) {
    long first = place(address, bytes);
    if (first < 0) close_if_touched(address, bytes);
    if (first < 0 || __atomic_load_n(&closed, __ATOMIC_ACQUIRE)) return __real_munmap(address, bytes);
    /* While the pool is busy, the pages stay taken. */
    if (enter()) {
        memset(taken + first, 0, pages(bytes));
        leave();
    }
    return 0;
}

void *__wrap_mremap(void *address, size_t bytes, size_t wanted, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    void *target = flags & MREMAP_FIXED ? va_arg(rest, void *) : NULL;
    va_end(rest);
    long first = place(address, bytes);
    if (target) close_if_touched(target, wanted);
    if (first < 0 || !wanted || flags & ~MREMAP_MAYMOVE) close_if_touched(address, bytes);
    if (first < 0 || __atomic_load_n(&closed, __ATOMIC_ACQUIRE)) return __real_mremap(address, bytes, wanted, flags, target);
    size_t has = pages(bytes), needs = pages(wanted);
    if (needs < has) __wrap_munmap((char *)address + needs * PAGE, (has - needs) * PAGE);
    if (needs <= has) return address;
    if (needs <= LARGEST && first + needs <= PAGES && enter()) {
        int is_free = !memchr(taken + first + has, 1, needs - has);
        if (is_free) take(first + has, needs - has);
        leave();
        if (is_free) return address;
    }
    if (!(flags & MREMAP_MAYMOVE)) return errno = ENOMEM, MAP_FAILED;
    void *moved = __wrap_mmap(NULL, wanted, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (moved != MAP_FAILED) {
        memcpy(moved, address, has * PAGE);
        __wrap_munmap(address, bytes);
    }
    return moved;
}

int __wrap_mprotect(void *address, size_t bytes, int protection) {
    close_if_touched(address, bytes);
    return __real_mprotect(address, bytes, protection);
}

int __wrap_madvise(void *address, size_t bytes, int advice) {
    if (advice != MADV_DONTNEED) close_if_touched(address, bytes);
    return __real_madvise(address, bytes, advice);
}
