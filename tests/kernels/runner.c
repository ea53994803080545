// Runs one program of kernels outside Python, so that it can run on an emulator or under
// sanitizers.
//
// The input is 64-bit words: the number of arrays, each array's size and bytes, the number of
// instructions, and then every word of the instructions as a pair of an array's index and an
// offset. The index -1 marks a plain number. The output is the number that ran, and then every
// array.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels.h"

typedef bool Operation(Team *, const void *);
Operation OPERATIONS;  // the test defines this as a list of names
static Operation *const operations[] = {OPERATIONS};

extern const Size layout[];
Size run_program(Team *team, const void *program, Size count);
Team *open_team(Size helpers, Size callers, const Size *busy_threads, Size helper_awake_ns);
void close_team(Team *team);
bool cpu_runs(const char *path);

static void *read_bytes(size_t size) {
    void *bytes = malloc(size);
    if (fread(bytes, 1, size, stdin) != size) abort();
    return bytes;
}

static Size read_word(void) {
    Size word;
    if (fread(&word, sizeof word, 1, stdin) != 1) abort();
    return word;
}

static void run_input(void) {
    Size array_count = read_word();
    Size *sizes = calloc(array_count, sizeof *sizes);
    char **arrays = calloc(array_count, sizeof *arrays);
    for (Size at = 0; at < array_count; at++) arrays[at] = read_bytes(sizes[at] = read_word());
    Size count = read_word(), words_each = read_word();
    Size *program = calloc(count * words_each, sizeof *program);
    for (Size at = 0; at < count * words_each; at++) {
        Size array = read_word(), value = read_word();
        program[at] = at % words_each == 0 ? (Size)operations[value]
                      : array < 0          ? value
                                           : (Size)(arrays[array] + value);
    }
    Team *team = open_team(1, 1, &(Size){1}, 0);
    Size done = run_program(team, program, count);
    close_team(team);
    fwrite(&done, sizeof done, 1, stdout);
    for (Size at = 0; at < array_count; at++) {
        fwrite(arrays[at], 1, sizes[at], stdout);
        free(arrays[at]);
    }
    free(program);
    free(arrays);
    free(sizes);
}

// With no argument it runs its input. `layout N` gives N constants, and `runs PATH` asks the CPU.
int main(int count, char **arguments) {
    if (count == 1) {
        run_input();
    } else if (strcmp(arguments[1], "layout") == 0) {
        fwrite(layout, sizeof *layout, atoi(arguments[2]), stdout);
    } else {
        return !cpu_runs(arguments[2]);
    }
    return 0;
}
