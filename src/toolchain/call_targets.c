/* Linked into each program and shared library that LLVM instruments.
 *
 * The profile runtime knows the target of an indirect call by its address, and each run adds its
 * counts to those in a file. Addresses change from run to run, so only the last run's targets could
 * be named. This makes them offsets, both as they are counted and in the table that names them. */
#include <stdint.h>

#define OWN __attribute__((weak, visibility("hidden")))

extern const char __ehdr_start[] OWN, _etext[] OWN;
extern uint64_t __start___llvm_prf_data[] OWN, __stop___llvm_prf_data[] OWN;
void __real___llvm_profile_instrument_target(uint64_t target, void *function, uint32_t site) __attribute__((weak));

/* The table's layout differs between LLVM's releases, so an address in it is told by its value. No
 * size or offset is this large. Code that lies lower is not position-independent, or is emulated. */
#define LOWEST_RANDOM ((uint64_t)1 << 44)
#define START ((uint64_t)(uintptr_t)__ehdr_start)

static int is_own(uint64_t address) {
    return address >= START && address < (uint64_t)(uintptr_t)_etext;
}

OWN void __wrap___llvm_profile_instrument_target(uint64_t target, void *function, uint32_t site) {
    /* A function of another file has no name in this one's table. */
    const uint64_t elsewhere = 1;
    /* With lld, the sizes of copies come this way too. */
    if (START >= LOWEST_RANDOM && target >= LOWEST_RANDOM) target = is_own(target) ? target - START : elsewhere;
    __real___llvm_profile_instrument_target(target, function, site);
}

__attribute__((constructor(101))) static void make_offsets(void) {
    for (uint64_t *word = __start___llvm_prf_data; START >= LOWEST_RANDOM && word < __stop___llvm_prf_data; word++) {
        if (is_own(*word)) *word -= START;
    }
}
