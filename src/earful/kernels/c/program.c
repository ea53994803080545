// What Python calls: it asks about the path and the CPU, and runs lists of operations.
#include "dots.h"
#include "kernels.h"

#if defined(__x86_64__) && defined(__linux__)
#include <sys/syscall.h>
#include <unistd.h>
#endif
#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__aarch64__) && defined(_WIN32)
#include <windows.h>
#endif

#define MAX_ARGUMENTS 23
// Compilers and C libraries differ in their names for these.
#define AMX_INT8_BIT (1 << 25)
#define AVX_VNNI_BIT (1 << 4)
#define I8MM_BIT (1 << 13)

typedef struct {
    bool (*operation)(Team *, const void *);
    int64_t arguments[MAX_ARGUMENTS];
} Instruction;

// Returns how many instructions ran before one failed.
EXPORT Size run_program(Team *team, const Instruction *program, Size count) {
    Size done = 0;
    while (done < count && program[done].operation(team, program[done].arguments)) done++;
    return done;
}

// Ends the program unless the flag is set. Another thread may clear it at any time.
EXPORT bool go_on_if(Team *team, const void *arguments) {
    (void)team;
    return __atomic_load_n(*(const bool *const *)arguments, __ATOMIC_RELAXED);
}

// In the order of `Layout` in library.py.
EXPORT const Size layout[] = {
    PANEL,     CHAIN,          SUMS_IN_16_BITS ? CHAIN_PEAK(LINEAR_LEVELS) : 0,
    MAX_WIDTH, MAX_HEAD_WIDTH, MAX_STATE_WIDTH,
    MAX_SLOTS, MAX_ARGUMENTS,
};

#if defined(__x86_64__)
static bool has_bits(unsigned value, unsigned bits) { return (value & bits) == bits; }

// The system must also save the wide registers when it switches threads.
static unsigned saved_registers(void) {
    unsigned low, high;
    __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

// Linux lets a process use AMX only after it has asked, and refuses if the CPU has none.
static bool gets_matrix_unit(void) {
#ifdef __linux__
    enum { REQUEST_PERMISSION = 0x1023, TILE_REGISTERS = 18 };
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_REGISTERS) == 0;
#else
    return false;
#endif
}
#endif

// Whether this CPU has the instructions of the named path. Only the portable library is safe to
// ask.
EXPORT bool cpu_runs(const char *path) {
#if defined(__x86_64__)
    unsigned a = 0, b = 0, c = 0, d = 0;
    bool has_avx = __get_cpuid(1, &a, &b, &c, &d) && has_bits(c, bit_OSXSAVE | bit_AVX | bit_FMA);
    bool has_avx2 = has_avx && has_bits(saved_registers(), 0x6) &&
                    __get_cpuid_count(7, 0, &a, &b, &c, &d) && has_bits(b, bit_AVX2);
    bool has_avx512 = has_avx2 && has_bits(saved_registers(), 0xe6) &&
                      has_bits(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
    if (strcmp(path, "avx2") == 0) return has_avx2;
    if (strcmp(path, "avxvnni") == 0) {
        return has_avx2 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && has_bits(a, AVX_VNNI_BIT);
    }
    if (strcmp(path, "avx512bw") == 0) return has_avx512;
    bool has_vnni = has_avx512 && has_bits(c, bit_AVX512VNNI);
    if (strcmp(path, "avx512") == 0) return has_vnni;
    if (strcmp(path, "amx") == 0)
        return has_vnni && has_bits(d, AMX_INT8_BIT) && gets_matrix_unit();
#elif defined(__aarch64__) && defined(__linux__)
    if (strcmp(path, "neon") == 0) return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
    if (strcmp(path, "i8mm") == 0) return cpu_runs("neon") && getauxval(AT_HWCAP2) & I8MM_BIT;
#elif defined(__aarch64__) && defined(_WIN32)
    if (strcmp(path, "neon") == 0) {
        return IsProcessorFeaturePresent(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE);
    }
#elif defined(__aarch64__) && defined(__APPLE__)
    if (strcmp(path, "neon") == 0) return true;  // every Mac with Apple silicon has them
#endif
    return strcmp(path, "portable") == 0;
}
