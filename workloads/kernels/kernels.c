/* Six small kernels. The argument names one, which prints its own time and its result.
 * kernels.zig and kernels.cr compute the same results. */
#define _POSIX_C_SOURCE 199309L
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static struct timespec began;

static void start(void) { clock_gettime(CLOCK_MONOTONIC, &began); }

static uint64_t next(uint64_t state) { return state * 6364136223846793005u + 1442695040888963407u; }

static uint64_t float_sum(uint64_t one) {
    size_t count = 20000000 * one;
    float *values = malloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = 0.5f;
    start();
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += values[i];
    return (uint64_t)sum;
}

static uint64_t integer_loops(uint64_t one) {
    uint64_t sum = 0;
    for (uint64_t row = one; row < 3000; row++)
        for (uint64_t column = 1; column < 3000; column++) sum += (row * column) % 1009 ^ column >> 3;
    return sum;
}

static uint64_t branches(uint64_t one) {
    uint64_t sum = 0;
    for (uint64_t first = one; first < 100000; first++)
        for (uint64_t n = first; n != 1; sum++) n = n % 2 ? 3 * n + 1 : n / 2;
    return sum;
}

static uint64_t paths(uint64_t across, uint64_t down) {
    return across == 0 || down == 0 ? 1 : paths(across - 1, down) + paths(across, down - 1);
}

static uint64_t calls(uint64_t one) { return paths(12 + one, 13); }

struct node {
    struct node *left, *right;
};

static struct node *grow(uint64_t depth) {
    struct node *node = malloc(sizeof *node);
    node->left = depth ? grow(depth - 1) : NULL;
    node->right = depth ? grow(depth - 1) : NULL;
    return node;
}

static uint64_t fell(struct node *node) {
    if (!node) return 0;
    uint64_t count = 1 + fell(node->left) + fell(node->right);
    free(node);
    return count;
}

static uint64_t allocation(uint64_t one) {
    uint64_t sum = 0;
    for (int round = 0; round < 100; round++) sum += fell(grow(12 + one));
    return sum;
}

static uint64_t strings(uint64_t one) {
    uint64_t state = one, sum = 0;
    for (int round = 0; round < 400000; round++) {
        char text[32];
        state = next(state);
        sum += (uint64_t)snprintf(text, sizeof text, "key-%llu", (unsigned long long)(state >> 33));
        if (strstr(text, "42")) sum += 100;
    }
    return sum;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        uint64_t (*run)(uint64_t);
    } kernels[] = {{"float-sum", float_sum}, {"integer-loops", integer_loops}, {"branches", branches},
                   {"calls", calls},         {"allocation", allocation},       {"strings", strings}};
    for (size_t i = 0; argc == 2 && i < sizeof kernels / sizeof *kernels; i++) {
        if (strcmp(argv[1], kernels[i].name)) continue;
        struct timespec ended;
        start();
        /* A 1 that the compiler cannot see keeps it from working the result out. */
        uint64_t result = kernels[i].run((uint64_t)argc - 1);
        clock_gettime(CLOCK_MONOTONIC, &ended);
        double ms = (ended.tv_sec - began.tv_sec) * 1e3 + (ended.tv_nsec - began.tv_nsec) / 1e6;
        printf("ms=%.3f\ntotal=%llu\n", ms, (unsigned long long)result);
        return 0;
    }
    return 2;
}
