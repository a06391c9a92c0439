/* Comes first in each of mimalloc's files. Its own MIMALLOC_* variables still override the defaults. */
#define _GNU_SOURCE
#define NDEBUG 1
#define MI_DEBUG 0
#define MI_STATS 0
#define MI_PROFILE 0

#ifdef __x86_64__
/* Each size class in use takes a whole slice, or eight. At 16 KiB and not 64, a short run fits in
 * one huge page where it would have had three to clear. */
#define MI_ARENA_SLICE_SHIFT 14
#elif defined(__aarch64__)
/* The largest that a kernel may have. */
#define MI_OS_PROBABLE_PAGE_SIZE 65536
#endif

/* Of MI_SECURE, only what glibc's heap has too. The rest (guard pages, shuffling, padding, clearing)
 * is what makes it slow. `mimalloc.c` adds the checks that abort. */
#ifdef PROTECTED
#define MI_ENCODE_FREELIST 1
#define MI_FREE_IS_CHECKED 1
#endif

/* Whether libc serves this process in mimalloc's place. */
__attribute__((visibility("hidden"))) int pgoforge_uses_libc(void);
__attribute__((visibility("hidden"))) void pgoforge_configure(void);
#define MI_PROCESS_INIT_HOOK pgoforge_configure

/* It runs `cpuid`, which a hypervisor traps, for an answer that only its Windows build uses. */
#define DETECT_void unused_detect_cpu_features(void)
#define DETECT_ (void)0
#define _mi_detect_cpu_features(parameters) DETECT_##parameters
