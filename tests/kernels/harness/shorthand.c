#include "shorthand.h"

#include <check.h>
#include <stdlib.h>
#include <string.h>

enum { OFF, PAD, STEP, SWAP, FLIP, SAME, LAZY, WORDS, ABSENT = -1 };

/* The number after each word, which is 0 if it has none. */
static void read_list(const char *list, int64_t numbers[WORDS])
{
    static const char *const words[WORDS] = {"off", "pad", "step", "swap", "flip", "same", "lazy"};

    for (int word = 0; word < WORDS; word++)
        numbers[word] = ABSENT;
    while (*list) {
        int word = 0;
        char *end;
        while (word < WORDS && strncmp(list, words[word], strlen(words[word])) != 0)
            word++;
        if (word == WORDS)
            ck_abort_msg("@%s is no shorthand for a view", list);
        numbers[word] = strtoll(list + strlen(words[word]), &end, 10);
        list = end + (*end == ',');
    }
}

void shorthand_apply(tensor *t, const char *list)
{
    int64_t numbers[WORDS];

    read_list(list, numbers);
    int64_t stride = numbers[STEP] == ABSENT ? 1 : 2, flipped = numbers[FLIP];
    bool swaps = numbers[SWAP] != ABSENT && t->rank > 1;

    t->is_lazy = numbers[LAZY] != ABSENT;
    t->offset = numbers[OFF] == ABSENT ? 0 : numbers[OFF];
    for (int i = 0; i < t->rank; i++) {
        int d = t->rank - 1 - (swaps && i < 2 ? 1 - i : i);
        t->strides[d] = d == numbers[SAME] ? 0 : stride;
        stride *= t->strides[d] && t->shape[d] ? t->shape[d] : 1;
        stride += i == 0 && numbers[PAD] != ABSENT ? numbers[PAD] : 0;
    }
    if (flipped != ABSENT && flipped < t->rank && t->shape[flipped]) {
        t->offset += (t->shape[flipped] - 1) * t->strides[flipped];
        t->strides[flipped] *= -1;
    }
    tensor_measure(t);
}
