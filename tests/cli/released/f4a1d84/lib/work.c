
__attribute__((noinline)) static int chain(unsigned long n) {
    int steps = 0;
    for (; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
    return steps;
}

int longest(int limit) {
    int best = 0;
    for (int n = 1; n < limit; n++) {
        int steps = chain(n);
        if (steps > best) best = steps;
    }
    return best;
}
