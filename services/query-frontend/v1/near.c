#include "services/query-frontend/v1/near.h"

#include <ctype.h>

/* Longer texts are compared by their ends, where function names differ. It bounds the work. */
#define LONGEST_WORD 64
#define LONGEST_CANDIDATE 256

static struct bytes last_bytes(struct bytes text, size_t count)
{
    return bytes_slice(text, text.size - MIN(text.size, count), text.size);
}

/* The fewest edits that turn `word` into some part of `text`. Swapping two letters is one. */
static size_t edits_within(struct bytes word, struct bytes text)
{
    size_t columns[3][LONGEST_WORD + 1];
    size_t *older = columns[0], *old = columns[1], *now = columns[2];
    for (size_t i = 0; i <= word.size; i++)
        older[i] = old[i] = i;
    size_t best = word.size;
    for (size_t k = 0; k < text.size; k++) {
        int letter = tolower(text.data[k]);
        now[0] = 0;
        for (size_t i = 1; i <= word.size; i++) {
            now[i] = MIN(old[i], now[i - 1]) + 1;
            now[i] = MIN(now[i], old[i - 1] + (tolower(word.data[i - 1]) != letter));
            if (i > 1 && k && tolower(word.data[i - 2]) == letter &&
                tolower(word.data[i - 1]) == tolower(text.data[k - 1]))
                now[i] = MIN(now[i], older[i - 2] + 1);
        }
        best = MIN(best, now[word.size]);
        size_t *spare = older;
        older = old;
        old = now;
        now = spare;
    }
    return best;
}

/* Lower is nearer. SIZE_MAX is not near at all. */
static size_t distance(struct bytes word, struct bytes candidate)
{
    size_t edits = edits_within(word, last_bytes(candidate, LONGEST_CANDIDATE));
    bool is_shorter_form =
        candidate.size > 2 && candidate.size < word.size && edits_within(candidate, word) == 0;
    if (is_shorter_form)
        edits = MIN(edits, 1);
    if (edits > MIN(word.size / 4, 3))
        return SIZE_MAX;
    size_t gap = MAX(word.size, candidate.size) - MIN(word.size, candidate.size);
    return edits * LONGEST_CANDIDATE + MIN(gap, LONGEST_CANDIDATE - 1);
}

struct near near_find(struct bytes word, struct text_list candidates)
{
    struct near near = {0};
    size_t distances[NEAR_MOST];
    word = last_bytes(word, LONGEST_WORD);
    for (size_t i = 0; i < candidates.count && word.size; i++) {
        size_t far = candidates.items[i].size ? distance(word, candidates.items[i]) : SIZE_MAX;
        if (far == SIZE_MAX || (near.count == NEAR_MOST && far >= distances[NEAR_MOST - 1]))
            continue;
        near.count += near.count < NEAR_MOST;
        size_t at = near.count - 1;
        for (; at && distances[at - 1] > far; at--) {
            distances[at] = distances[at - 1];
            near.items[at] = near.items[at - 1];
        }
        distances[at] = far;
        near.items[at] = candidates.items[i];
    }
    return near;
}

struct near near_or_first(struct bytes word, struct text_list candidates)
{
    struct near near = near_find(word, candidates);
    if (!near.count)
        for (; near.count < MIN(candidates.count, NEAR_MOST); near.count++)
            near.items[near.count] = candidates.items[near.count];
    return near;
}
