/* Uses or misuses the heap in the way that its first argument names, with blocks of the second's size. */
#define _GNU_SOURCE
#include <assert.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Called through these, the compiler cannot drop or merge the calls. */
static void *(*volatile take)(size_t) = malloc, *(*volatile resize)(void *, size_t) = realloc;
static void (*volatile give)(void *) = free;

static void *give_twice(void *block) {
    give(block);
    give(block);
    return NULL;
}

static unsigned char *shared[512];

/* Every way to get a block. Threads free each other's. */
static void *churn(void *number) {
    unsigned seed = (uintptr_t)number;
    for (int turn = 0; turn < 20000; turn++) {
        size_t size = 1 + rand_r(&seed) % (turn % 200 ? 300 : 300000), alignment = 16 << turn % 13;
        void *block = NULL;
        switch (rand_r(&seed) % 7) {
        case 0: block = calloc(size, 1), assert(!((char *)block)[0] && !((char *)block)[size - 1]); break;
        case 1: block = resize(take(size / 3), size); break;
        case 2: assert(!posix_memalign(&block, alignment, size) && (uintptr_t)block % alignment == 0); break;
        case 3: block = resize(memalign(alignment, size), size *= 2); break;
        case 4: assert(asprintf((char **)&block, "%*s", (int)size, "") > 0); break;
        default: block = take(size);
        }
        assert(malloc_usable_size(block) >= size);
        if (turn % 2) memset(block, turn, malloc_usable_size(block));
        give(__atomic_exchange_n(shared + rand_r(&seed) % 512, block, __ATOMIC_ACQ_REL));
    }
    return NULL;
}

/* Small blocks, and then one that grows into the room that they left. */
static void fill(size_t bytes) {
    void **list = NULL, **next;
    for (size_t taken = 0; taken < bytes; taken += 208) {
        if (!(next = take(200))) exit(2);
        *next = list;
        list = next;
    }
    for (; list; list = next) next = *list, give(list);
    for (size_t size = bytes / 10; size <= bytes; size *= 2) {
        if (!(list = resize(list, size))) exit(2);
    }
}

int main(int argc, char **argv) {
    const char *way = argc > 1 ? argv[1] : "churn";
    size_t size = argc > 2 ? atol(argv[2]) : 40;
    pthread_t threads[3];
    if (!strcmp(way, "fill")) return fill(size), puts("done") < 0;
    char *kept = take(size), *block = take(size), *other = take(size), local[64];
    if (!strcmp(way, "churn")) {
        for (uintptr_t i = 0; i < 3; i++) pthread_create(threads + i, NULL, churn, (void *)i);
        for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    }
    if (!strcmp(way, "twice")) give_twice(block);
    if (!strcmp(way, "twice-apart")) give(block), give(other), give(block);
    if (!strcmp(way, "twice-aligned")) give_twice(memalign(256, size));
    if (!strcmp(way, "twice-in-a-thread")) pthread_create(threads, NULL, give_twice, block), pthread_join(*threads, NULL);
    if (!strcmp(way, "free-after-move")) resize(block, size * 50), give(block);
    if (!strcmp(way, "move-after-free")) give(block), resize(block, size + 1);
    if (!strcmp(way, "inside")) give(block + (size > 16 ? 16 : 4));
    if (!strcmp(way, "stack")) give(local);
    if (!strcmp(way, "static")) give(shared);
    if (!strcmp(way, "forged-link")) {
        give(block);
        *(void *volatile *)block = shared;
        for (int turn = 0; turn < 100000; turn++) take(size);
    }
    return !kept || puts("done") < 0;
}
