/* mimalloc as a program's `malloc`. This stands in for its `alloc/alloc.c`, whose fast paths it inlines. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "mimalloc.h"
#include "mimalloc/alloc/page.h"
#include "mimalloc/heap/page-map.h"

#ifdef PROTECTED
#if MI_SIZE_BITS < 64
#error "on a 32-bit processor, mimalloc cannot tell a double free cheaply; set optimize.allocator to system"
#endif
/* `alloc.c` decodes a block's link only to hand the block out. With the link cleared, a block holds
 * a valid one only while it is free. */
static inline mi_block_t *take_link(const mi_page_t *page, mi_block_t *block, mi_encoded_t link, bool *valid) {
    mi_block_t *next = mi_block_decode(page, block, link, valid);
    mi_atomic_store_relaxed(&block->next, 0);
    return next;
}
#define mi_block_decode take_link
#endif

/* Without MI_MALLOC_OVERRIDE, which exports names that a project may define itself. */
#include "alloc/alloc.c"
#undef mi_block_decode

/* Only a shared glibc has these beside ours. musl has some of the names, but not the last. */
#define IF_SHARED __attribute__((weak, visibility("default")))
IF_SHARED void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
IF_SHARED void __libc_free(void *), *__libc_memalign(size_t, size_t);

static bool is_limited(void) {
    struct rlimit space, data;
    return (getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY) ||
           (getrlimit(RLIMIT_DATA, &data) == 0 && data.rlim_cur != RLIM_INFINITY);
}

/* Only in a program that is slower with mimalloc where there are none. */
__attribute__((weak, visibility("hidden"))) int pgoforge_has_huge_pages(void);

/* Chosen by the first call, before there is a second thread: starting one allocates. */
static enum { MIMALLOC, LIBC, UNDECIDED } server = UNDECIDED;

/* mimalloc never unmaps an arena, and needs room for both copies of a block that grows. No setting
 * makes it fit wherever glibc does, so under a limit on address space glibc does the work. */
mi_decl_noinline int pgoforge_uses_libc(void) {
    if (server == UNDECIDED) {
        const bool would_lose = pgoforge_has_huge_pages && !pgoforge_has_huge_pages();
        server = __libc_memalign && (would_lose || is_limited()) ? LIBC : MIMALLOC;
    }
    return server == LIBC;
}
#define USES_LIBC (__builtin_expect(server != MIMALLOC, 0) && (server == LIBC || pgoforge_uses_libc()))

#ifdef PROTECTED
static mi_decl_noinline mi_decl_cold mi_decl_noreturn void refuse(const char *message) {
    _mi_prim_out_stderr(message);
    abort();
}

/* The program's own data passes for one link once in 2^51 times, and for two in a row never. */
static bool is_free(const mi_page_t *page, const mi_block_t *block) {
    for (int links = 0; block && links < 2; links++) {
        bool valid;
        if (mi_addr(block) - mi_addr(mi_page_start(page)) >= mi_page_capacity_size(page)) return false;
        if (!mi_page_is_block_offset(page, mi_addr(block) - mi_addr(mi_page_start(page)))) return false;
        block = mi_block_decode(page, block, mi_block_link(block), &valid);
        if (!valid) return false;
    }
    return true;
}

/* Takes no multiplication for the link: half of a valid one is the short way to the next block. */
static inline bool is_plainly_in_use(const mi_page_t *page, const void *block) {
    if (!page) return false;
    const size_t offset = mi_addr(block) - mi_addr(mi_page_start(page));
    if (offset >= mi_page_capacity_size(page) || !mi_page_is_block_offset(page, offset)) return false;
    const mi_page_codec_t codec = mi_page_codec(page);
    const uint32_t way = mi_block_link(block) ^ mi_ptr_ofs_key(&codec);
    return (uint32_t)(way + MI_MEDIUM_PAGE_SIZE) > 2 * MI_MEDIUM_PAGE_SIZE;
}

static mi_decl_noinline void require_in_use(const mi_page_t *page, const void *pointer) {
    if (!page || mi_addr(pointer) - mi_addr(mi_page_start(page)) >= mi_page_capacity_size(page)) {
        refuse("mimalloc: invalid pointer or double free\n");
    }
    /* Only an aligned allocation starts inside its block, and then at a multiple of over 16. */
    const mi_block_t *block = _mi_page_ptr_unalign(page, pointer);
    if (block != pointer && (!mi_page_has_interior_pointers(page) || mi_addr(pointer) % 16)) {
        refuse("mimalloc: invalid pointer\n");
    }
    if (is_free(page, block)) refuse("mimalloc: double free\n");
}

static mi_decl_noinline void release_with_care(void *pointer, mi_page_t *page) {
    if (!pointer) return;
    require_in_use(page, pointer);
    mi_free_nonnull(pointer, page, true);
}

/* Where libc serves, no pointer has a page. */
static inline void release(void *pointer) {
    mi_page_t *page = mi_checked_ptr_page(pointer);
    if mi_likely (is_plainly_in_use(page, pointer)) mi_free_nonnull(pointer, page, true);
    else if (server == LIBC) __libc_free(pointer);
    else release_with_care(pointer, page);
}

static inline void check(const void *pointer) {
    const mi_page_t *page = mi_checked_ptr_page(pointer);
    if mi_unlikely (!is_plainly_in_use(page, pointer) && pointer) require_in_use(page, pointer);
}

/* mimalloc reports a damaged free list, and would go on. */
static void abort_if_damaged(int error, void *unused) {
    if (error == EFAULT) abort();
}
#else
static inline void release(void *pointer) {
    if mi_likely (server == MIMALLOC) mi_free(pointer);
    else if (server == LIBC) __libc_free(pointer);
}
#define check(pointer)
#endif

void pgoforge_configure(void) {
#ifdef PROTECTED
    mi_register_error(abort_if_damaged, NULL);
#endif
    /* With no glibc to step aside for, it reserves as little as it can. Sizes are in KiB. */
    if (!__libc_memalign && is_limited()) {
        mi_option_set_default(mi_option_arena_reserve, MI_ARENA_MIN_SIZE / MI_KiB);
        mi_option_set_default(mi_option_arena_max_object_size, 1024);
        mi_option_set_default(mi_option_remap_threshold, 0);
    }
}

#define EXPORT __attribute__((visibility("default")))
#define HOT EXPORT __attribute__((flatten, aligned(64)))

/* It is apart, so that the usual way needs no stack frame. */
static mi_decl_noinline void *first_malloc(size_t size) {
    return pgoforge_uses_libc() ? __libc_malloc(size) : mi_malloc(size);
}

HOT void *malloc(size_t size) {
    if mi_unlikely (server != MIMALLOC) return server == LIBC ? __libc_malloc(size) : first_malloc(size);
    return mi_malloc(size);
}

HOT void free(void *pointer) { release(pointer); }

EXPORT void *calloc(size_t count, size_t size) {
    return USES_LIBC ? __libc_calloc(count, size) : mi_calloc(count, size);
}

EXPORT void *realloc(void *pointer, size_t size) {
    if (USES_LIBC) return __libc_realloc(pointer, size);
    /* Programs written for glibc free a block this way, where mimalloc would give an empty one. */
    if mi_unlikely (size == 0 && pointer && __libc_memalign) {
        free(pointer);
        return NULL;
    }
    check(pointer);
    return mi_realloc(pointer, size);
}

EXPORT void *memalign(size_t alignment, size_t size) {
    return USES_LIBC ? __libc_memalign(alignment, size) : mi_memalign(alignment, size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size) {
    return USES_LIBC ? __libc_memalign(alignment, size) : mi_aligned_alloc(alignment, size);
}

EXPORT int posix_memalign(void **result, size_t alignment, size_t size) {
    if (!USES_LIBC) return mi_posix_memalign(result, alignment, size);
    if (alignment < sizeof(void *) || !mi_is_power_of_two(alignment)) return EINVAL;
    void *block = __libc_memalign(alignment, size);
    if (block) *result = block;
    return block ? 0 : ENOMEM;
}

EXPORT void *valloc(size_t size) { return memalign(sysconf(_SC_PAGESIZE), size); }

EXPORT void *pvalloc(size_t size) {
    const size_t page = sysconf(_SC_PAGESIZE);
    return valloc(size > SIZE_MAX - page ? SIZE_MAX : mi_align_up(size, page));
}

EXPORT size_t malloc_usable_size(void *pointer) {
    if (!USES_LIBC) return mi_malloc_usable_size(pointer);
    if (!pointer) return 0;
    /* glibc has no second name for its own. The word before a block is its size, with three flags:
     * https://sourceware.org/glibc/wiki/MallocInternals */
    const size_t header = ((const size_t *)pointer)[-1], is_mapped = header >> 1 & 1;
    return (header & ~(size_t)7) - sizeof(size_t) * (1 + is_mapped);
}
