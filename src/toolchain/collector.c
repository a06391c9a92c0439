/* Settings for the Boehm collector, applied when the program starts it. The user's GC_* variables
 * come first. HEAP is in MiB, and 0 for HEAP or MARKERS keeps the collector's own choice. */
#define _GNU_SOURCE
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#ifndef PROCESS
#define PROCESS "/proc/self"
#endif

void __real_GC_init(void);
int GC_expand_hp(size_t bytes);
size_t GC_get_heap_size(void);
void GC_set_free_space_divisor(size_t divisor);
__attribute__((weak)) void GC_set_markers_count(unsigned count);
extern void *GC_least_plausible_heap_addr, *GC_greatest_plausible_heap_addr;

static size_t least(size_t one, size_t other) { return other && other < one ? other : one; }

/* libc's own parsers have new symbol versions since glibc 2.38, which the program may not have needed. */
static size_t number(const char *text) {
    unsigned long long value = 0;
    while (*text >= '0' && *text <= '9') value = value * 10 + (*text++ - '0');
    return value > SIZE_MAX ? SIZE_MAX : value;
}

/* The number on the line that starts with `label`, or 0. */
static size_t number_in(const char *folder, const char *name, const char *label) {
    char text[2 * PATH_MAX];
    size_t found = 0;
    snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = fopen(text, "re");
    while (file && !found && fgets(text, sizeof text, file)) {
        if (!strncmp(text, label, strlen(label))) found = number(text + strlen(label));
    }
    if (file) fclose(file);
    return found;
}

static int lists_memory(char *controllers) {
    for (const char *name; (name = strsep(&controllers, ",\n"));) {
        if (!strcmp(name, "memory")) return 1;
    }
    return 0;
}

/* The tightest limit on `group` or above it, in a hierarchy whose `root` is mounted at `place`. */
static size_t limit_of(const char *group, const char *root, const char *place, int is_v2) {
    size_t bytes = SIZE_MAX, hidden = strcmp(root, "/") ? strlen(root) : 0;
    char folder[PATH_MAX];
    if (strncmp(group, root, hidden) || (group[hidden] && group[hidden] != '/')) return bytes;
    if (snprintf(folder, sizeof folder, "%s%s", place, group + hidden) >= (int)sizeof folder) return bytes;
    /* v1 works it out itself, also for the groups that a container cannot see. */
    if (!is_v2) return least(bytes, number_in(folder, "memory.stat", "hierarchical_memory_limit "));
    for (char *end = strchr(folder, 0); end && end >= folder + strlen(place); end = strrchr(folder, '/')) {
        *end = 0;
        bytes = least(least(bytes, number_in(folder, "memory.max", "")), number_in(folder, "memory.high", ""));
    }
    return bytes;
}

/* See cgroups(7) and proc_pid_mountinfo(5) for the two files. */
static size_t cgroup_limit(void) {
    char line[PATH_MAX], group[PATH_MAX] = "";
    size_t bytes = SIZE_MAX;
    int is_v2 = 1;
    FILE *file = fopen(PROCESS "/cgroup", "re");
    /* Where both are mounted, v1 has the memory controller if it names it. */
    while (file && is_v2 && fgets(line, sizeof line, file)) {
        char *rest = line, *controllers = (strsep(&rest, ":"), strsep(&rest, ":"));
        if (!rest) continue;
        int is_unified = !*controllers;
        is_v2 = !lists_memory(controllers);
        if (is_unified || !is_v2) strcpy(group, strsep(&rest, "\n"));
    }
    if (file) fclose(file);
    file = *group ? fopen(PROCESS "/mountinfo", "re") : NULL;
    while (file && fgets(line, sizeof line, file)) {
        char *kind = strstr(line, is_v2 ? " - cgroup2 " : " - cgroup "), *rest = line, *fields[5];
        if (!kind || !(is_v2 || lists_memory(strrchr(kind, ' ') + 1))) continue;
        for (int i = 0; i < 5; i++) fields[i] = strsep(&rest, " ");
        if (fields[4]) bytes = least(bytes, limit_of(group, fields[3], fields[4], is_v2));
    }
    if (file) fclose(file);
    return bytes;
}

/* The memory that this process can count on, in a container too. */
static size_t room(void) {
    struct rlimit limit;
    size_t bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    bytes = least(bytes, cgroup_limit());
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
